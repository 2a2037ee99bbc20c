"""The quantiles of a moving window."""
