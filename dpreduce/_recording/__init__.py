"""`fuse`: traces a function into kernels and calls of the array library, and replays those."""
