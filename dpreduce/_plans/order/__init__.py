"""Quantiles and top-k, by selection."""
