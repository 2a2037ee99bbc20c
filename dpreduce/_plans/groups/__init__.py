"""Reductions by label or by segment, and the histograms that are built on them."""
