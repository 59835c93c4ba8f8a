"""Breeding schemes: the breeder's verbs, and the loop of them that a study's settings describe."""
