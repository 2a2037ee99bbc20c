"""Scans and moving windows."""
