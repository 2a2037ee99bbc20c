"""Errors that one layer raises for another to catch."""


class LeftToDpnp(Exception):
    """dpnp serves this call and dpreduce does not, so a patched function passes it on."""


class LostGradient(RuntimeError):
    """A tensor has a gradient. A public function catches this, in case it only gives indices."""
