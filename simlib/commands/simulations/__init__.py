"""run, init and simulate."""
