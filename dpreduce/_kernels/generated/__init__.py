"""Turns an operator that is written as expressions into the code that a kernel calls."""
