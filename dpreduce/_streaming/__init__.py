"""Data that comes in chunks, for any family that has states, a merge and a finish."""
