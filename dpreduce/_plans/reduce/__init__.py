"""Reductions: one result for each slice of an array."""
