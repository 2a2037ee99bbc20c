"""Errors that name the user's line."""

import linecache
import sys

_LIBRARIES = ("dpreduce", "numpy", "dpnp", "dpctl", "cupy")


class Unfused(Exception):
    """No kernel does this call as it is given, so the array library has to."""


def refusal(problem: str, cure: str) -> TypeError:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line, frame.f_globals).strip()
    return TypeError(f"{file}, line {line}: {problem}. {cure}" + f"\n    {source}" * bool(source))


def needs_value() -> TypeError:
    return refusal(
        "a fused function cannot branch on an array's value, or make a Python number of it",
        "Choose with where(condition, a, b), or return the array and use it outside the function",
    )


def writes_argument(name: str) -> TypeError:
    return refusal(
        f"a fused function cannot write to its argument {name!r}",
        f"Compute a new array, or write to {name}.copy(), and return that",
    )


def writes_alias() -> TypeError:
    return refusal(
        "a fused function cannot write to an array that may share its memory with another one, as "
        "after a reshape",
        "Write to a copy of it",
    )


def escaped() -> TypeError:
    return refusal(
        "this array belongs to a fused function's trace, and has no values outside it",
        "Return it from that function, and do not store it elsewhere",
    )


def stored_outside(name: str) -> TypeError:
    return TypeError(
        f"a fused function stored a traced value in {name!r}, where it would have no meaning. "
        "Return it, and store it outside the function"
    )
