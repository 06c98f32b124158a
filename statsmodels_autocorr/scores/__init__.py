"""Statistics with no formula: means, quantiles, AUC, agreement, and any other by the bootstrap."""
