"""The public functions, with their docstrings and the checks of their arguments."""
