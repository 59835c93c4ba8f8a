"""Exact sampling, and the driver of all chains."""
