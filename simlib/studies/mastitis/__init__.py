"""The mastitis study of Parker Gaddis et al. (2015)."""
