"""Which kernels exist, what they are told, and how one is found or linked."""
