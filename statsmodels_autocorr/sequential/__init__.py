"""Before and during a study: power, and a monitor that may be read at any time."""
