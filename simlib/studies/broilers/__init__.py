"""Bermann et al. (2021): its published values, and a study's tables beside them."""
