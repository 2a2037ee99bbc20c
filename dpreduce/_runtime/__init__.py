"""The one way from a call's arrays to its launches, for every family of functions."""
