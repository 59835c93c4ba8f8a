"""check, fit and validate."""
