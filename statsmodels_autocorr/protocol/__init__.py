"""Many metric-label pairs at once, after Schessl (2026): diagnosis, screen, hold-out and permutation."""
