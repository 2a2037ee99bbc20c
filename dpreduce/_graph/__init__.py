"""Turns a graph of elementwise work, views and reductions into as few kernels as pay."""
