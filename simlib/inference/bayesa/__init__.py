"""The marker model BayesA."""
