"""Turns a graph of elementwise work, views, reductions and writes into as few kernels as pay."""
