"""Records what a function does to its arrays as a graph, and runs that when a value is needed."""
