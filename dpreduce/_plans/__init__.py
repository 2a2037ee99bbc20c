"""One package for each family of functions."""
