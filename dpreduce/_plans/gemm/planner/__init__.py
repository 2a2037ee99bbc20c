"""Chooses the route and the tiles of a product."""
