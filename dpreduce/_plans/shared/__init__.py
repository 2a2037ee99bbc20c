"""What the planners of several families share."""
