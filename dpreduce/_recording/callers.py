"""Tells from the stack who makes a call: the user, an array library, or dpreduce."""

import functools
import sys
from types import FrameType

USER, DPNP, NUMPY, OURS = "user", "dpnp", "numpy", "ours"
FORWARDER = "forwarder"  # dpnp's code that only hands a user's call on to another of its functions
PATCH = "patch"  # ours, in the place of one of dpnp's reductions
# The first prefix of a module's name decides.
_SIDES = {
    "dpnp.tests.": USER,
    "dpnp.dpnp_array.": FORWARDER,
    "dpnp.dpnp_algo.dpnp_elementwise_common.": FORWARDER,
    "dpnp.scipy.special._erf.": FORWARDER,
    "dpnp.": DPNP,
    "dpctl.": DPNP,
    "dpreduce._patch.": PATCH,
    # The benchmark's scripts and our own fused functions are programs like a user's.
    **dict.fromkeys(("dpreduce._bench.", "dpreduce._composites.", "dpreduce._covariance."), USER),
    # An Operator's merge, or an activation, may itself be a function of dpnp's.
    **dict.fromkeys(("dpreduce._written_operator.", "dpreduce._recording.activations."), USER),
    "dpreduce.": OURS,
    "numpy.": NUMPY,
}


@functools.lru_cache(maxsize=4096)
def side_of_module(name: str | None) -> str:
    return next((side for x, side in _SIDES.items() if f"{name}.".startswith(x)), USER)


def side_of(frame: FrameType | None) -> str:
    return side_of_module(frame.f_globals.get("__name__")) if frame else USER


def first_beyond(frame: FrameType | None, *sides: str) -> FrameType | None:
    """The innermost frame, from this one outwards, that is on none of these sides."""
    while frame and side_of(frame) in sides:
        frame = frame.f_back
    return frame


def users_place() -> tuple[object, int] | None:
    """The code and the instruction with which the user's program made the present call."""
    frame = first_beyond(sys._getframe(), OURS, PATCH, FORWARDER, DPNP, NUMPY)
    return frame and (frame.f_code, frame.f_lasti)
