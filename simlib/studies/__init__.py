"""One folder for each paper that has a design of its own."""
