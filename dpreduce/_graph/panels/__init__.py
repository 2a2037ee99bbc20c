"""Runs a large matrix product and the kernels that follow it panel by panel. A panel is a stretch
of one axis, small enough to stay in the cache, so that the product is never stored whole."""
