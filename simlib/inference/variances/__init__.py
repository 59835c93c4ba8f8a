"""The search for the variances and thresholds, and their intervals."""
