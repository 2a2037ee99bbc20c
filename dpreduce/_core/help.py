"""Completes NumPy-style docstrings, so that a parameter which many functions share has one text."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, TypeVar, cast

from dpreduce._core.pickling import lives_in
from dpreduce._core.signatures import ArrayFunction, P, TupleFunction

F = TypeVar("F", bound=Callable[..., Any])
# Each is "type: description".
Texts = Mapping[str, str]

ARRAY = "array_like: An array of dpnp, NumPy, CuPy or PyTorch. The work is done where it lies."
SHARED = {
    "a": ARRAY,
    "x": ARRAY,
    "axis": "int, tuple of int or None: The axes to reduce. None means all of them.",
    "dtype": "data-type, optional: The result's type. A wider one also sets the precision.",
    "out": "array, optional: Takes the result. It lies beside the input, and may overlap it.",
    "keepdims": "bool: Whether each reduced axis stays in the result, with a length of one.",
    "initial": "number, optional: One more element for each result.",
    "where": "array_like of bool: The elements to include. It broadcasts to the input.",
    "ddof": "float: The divisor is the count of elements less `ddof`.",
    "correction": "float, optional: The array API's name for `ddof`. Pass only one of the two.",
    "mean": "array_like, optional: What deviations are taken from, in place of the mean. "
    "It broadcasts to the input.",
    "reduction": "str, function, Operator or list of str: A reduction of dpreduce, its name, or an "
    "operator of your own. A list of the names that `stats` takes gives a named tuple.",
    "keywords": "optional: The reduction's own arguments, such as `ddof`, `weights` or `where`.",
}
ARRAYS = {"x": ARRAY + " A reduction of pairs, or an Operator with several fields, takes a tuple."}
ONE_AXIS = {"axis": "int or None: The axis to work along. None means all elements, in C order."}
REDUCED = (
    "array: An array of the input's library, on its device, without the reduced axes. "
    "If that leaves none, NumPy input gives a scalar."
)
SAME_SHAPE = "array: An array of the input's library and shape, on its device."


def documented(returns: str | None, parameters: Texts | None = None) -> Callable[[F], F]:
    """Puts the sections Parameters and Returns before the docstring's Examples.

    Only public functions are documented so. One from a private module is said to live in dpreduce.
    """
    texts = {**SHARED, **(parameters or {})}

    def complete(function: F) -> F:
        if function.__doc__:  # python -OO drops it
            summary, heading, examples = inspect.cleandoc(function.__doc__).partition(
                "\n\nExamples\n"
            )
            sections = _section("Parameters", _entries(function, texts)) + _section(
                "Returns", [_entry(returns)] if returns else []
            )
            function.__doc__ = summary + sections + heading + examples
        is_private = function.__module__.startswith("dpreduce._")
        return lives_in("dpreduce", function) if is_private else function

    return complete


def array_function(
    returns: str, parameters: Texts | None = None
) -> Callable[[Callable[Concatenate[Any, P], Any]], ArrayFunction[P]]:
    """`documented`, for a function whose result is the same kind of array as its first argument."""
    return cast(Any, documented(returns, parameters))  # type: ignore[no-any-return]


def tuple_function(
    returns: str, parameters: Texts
) -> Callable[[Callable[Concatenate[Any, P], Any]], TupleFunction[P]]:
    """Likewise, for one that returns a named tuple of such arrays."""
    return cast(Any, documented(returns, parameters))  # type: ignore[no-any-return]


def _entries(function: Callable[..., Any], texts: Texts) -> list[str]:
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        f"{stars.get(parameter.kind, '')}{name} : {_entry(texts[name])}"  # type: ignore[call-overload]
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]


@functools.cache
def _entry(text: str) -> str:
    kind, _, description = text.partition(": ")
    return "\n    ".join([kind, *textwrap.wrap(description, 84, break_on_hyphens=False)])


def _section(title: str, entries: list[str]) -> str:
    return "\n".join(["\n", title, "-" * len(title), *entries]) if entries else ""
