"""`gemm` and `cooperative_reduce`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit, unit_of
from dpreduce._core.dtypes import BFLOAT16, to_bfloat16
from dpreduce._core.fork import imported
from dpreduce._core.help import array_function
from dpreduce._core.layout import Axis
from dpreduce._core.names import (
    Activation,
    Combiner,
    Mode,
    Reducer,
    Reducers,
)
from dpreduce._core.options import current
from dpreduce._functions.formula import Recordable, rule_of
from dpreduce._functions.product_arguments import (
    as_real,
    checked_arguments,
    checked_top,
    require_known,
)
from dpreduce._functions.stats import named_tuple
from dpreduce._kernels.dispatch import pack_words
from dpreduce._plans.gemm.checks import FLOAT_TYPES, Arguments
from dpreduce._plans.gemm.first_use import distrusts_matrix_unit
from dpreduce._plans.gemm.planner.task import ALIGNMENT, COMBINERS
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._plans.gemm.problem import pack_scalars
from dpreduce._plans.gemm.top import TopKRequest
from dpreduce._plans.gemm.vendor import find_vendor
from dpreduce._plans.shared.top_plan import TopK
from dpreduce._runtime import engine, tracing
from dpreduce._runtime.arguments import as_integer, beside, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import traceable

_RESULT = "array or named tuple: It lies beside the input, and has its type, or int64 for an index."
_TEXTS = {
    "a": "array: Of shape (..., M, K), and of type bfloat16, float16, float32 or float64. "
    "The first two are accumulated in float32.",
    "b": "array: Of shape (..., K, N), and of the same type. The leading dimensions broadcast.",
    "tiles": "array: Of shape (L, ..., M, N), and of type bfloat16, float16, float32 or float64.",
    "op": 'str: What combines the L tiles: "sum", "prod", "max" or "min".',
    "alpha": "float: The product's factor. If it is 0, the operands are not read.",
    "beta": "float: The factor of `c`. If it is 0, `c` is not read.",
    "c": "array, optional: It broadcasts to (..., M, N).",
    "bias": "array, optional: It broadcasts to (..., M, N): one of shape (N,) is added to every "
    "row, and one of (M, 1) to every column.",
    "activation": 'str or function, optional: "relu", "gelu", "sigmoid", "tanh" or "silu", or a '
    "function of one value. That may use numbers and the elementwise functions that `fuse` knows, "
    "and for an Operator whose state is a tuple it returns one.",
    "reduce": 'str, list of str or Operator, optional: "sum", "mean", "max", "min", "argmax", '
    '"argmin" or "logsumexp". A list gives a named tuple, from one pass. In `gemm`, "top_k" '
    "gives the values and indices of `top_k`, along the last axis unless `axis` is -2.",
    "axis": "int, tuple of int or None: Of the (..., M, N) result: its last axis, its last but "
    "one, both, or None for every axis.",
    "split_k": "int, optional: Forces dpreduce's own kernel, with K split into this many parts.",
    "k": 'int, optional: How many values "top_k" keeps, at most 32.',
    "mode": 'str, optional: Whether those are the "largest", as by default, or the "smallest".',
}


class Epilogue(NamedTuple):
    arguments: Arguments
    activation: Any  # this and the next are as the user gave them
    reduce: Any
    alpha: float
    beta: float
    top: tuple[int, int, bool] | None = None


@array_function(_RESULT, _TEXTS)
@traceable
@repeatable
def gemm(
    a: Any,
    b: Any,
    *,
    alpha: float = 1,
    beta: float = 0,
    c: Any = None,
    bias: Any = None,
    activation: Activation | Callable[[Any], Any] | None = None,
    reduce: Reducer | Reducers | Literal["top_k"] | Recordable | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    split_k: SupportsIndex | None = None,
    out: Any = None,
    k: SupportsIndex | None = None,
    mode: Mode | None = None,
) -> Any:
    """A matrix product with an epilogue, which is the work that follows it.

    It gives `reduce(activation(alpha * a @ b + beta * c + bias), axis)`. With `reduce`, the product
    is never stored whole.

    Examples
    --------
    >>> a, b = np.array([[1.0, 0.0], [0.0, 2.0]]), np.array([[1.0, 5.0], [4.0, 3.0]])
    >>> dr.gemm(a, b, bias=[0.0, 1.0])
    array([[1., 6.],
           [8., 7.]])
    >>> dr.gemm(a, b, reduce="argmax", axis=1)
    array([1, 0])
    >>> dr.gemm(a, b, activation=lambda x: np.minimum(x, 6) ** 2, reduce="sum", axis=1)
    array([26., 72.])
    """
    alpha, beta = as_real("alpha", alpha), as_real("beta", beta)
    if beta and c is None:
        raise ValueError(f"beta={beta} scales c, but no c was given")
    split_k, top = None if split_k is None else as_integer("split_k", split_k), None
    if isinstance(reduce, str) and reduce == "top_k":
        top, reduce, axis = checked_top(axis, k, mode, keepdims, out), None, None
    elif k is not None or mode is not None:
        raise ValueError("k= and mode= belong to reduce='top_k', which cannot be part of a list")
    arguments = checked_arguments(None, alpha, beta, activation, reduce, axis, keepdims, split_k)
    epilogue = Epilogue(arguments, activation, reduce, alpha, beta, top)
    return _run(epilogue, {"a": a, "b": b}, {"c": c, "bias": bias}, out)


@array_function(_RESULT, _TEXTS)
@traceable
@repeatable
def cooperative_reduce(
    tiles: Any,
    op: Combiner = "sum",
    *,
    alpha: float = 1,
    bias: Any = None,
    activation: Activation | Callable[[Any], Any] | None = None,
    reduce: Reducer | Reducers | Recordable | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Combines the partial results of a split-K product, and applies `gemm`'s epilogue.

    Examples
    --------
    >>> tiles = np.array([[[1.0, -2.0]], [[3.0, -4.0]]])
    >>> dr.cooperative_reduce(tiles, "sum", activation="relu")
    array([[4., 0.]])
    """
    require_known("op", op, COMBINERS)
    alpha = as_real("alpha", alpha)
    arguments = checked_arguments(op, alpha, 0, activation, reduce, axis, keepdims, None)
    epilogue = Epilogue(arguments, activation, reduce, alpha, 0)
    return _run(epilogue, {"tiles": tiles}, {"bias": bias}, out)


def is_written(activation: Any, reduce: Any) -> bool:
    """Whether the user has written a part of the epilogue."""
    return callable(activation) or isinstance(reduce, Recordable)


def _run(
    epilogue: Epilogue, operands: Mapping[str, Any], terms: Mapping[str, Any], out: Any
) -> Any:
    arguments, activation, reduce, alpha, beta, top = epilogue
    listed = arguments.reducer if isinstance(arguments.reducer, tuple) else None
    if listed and out is not None:
        raise ValueError("out= takes one result, and a list in reduce= gives several")
    if any(unit_of(x) is not None for x in (*terms.values(), out)):
        # The units of two factors multiply, and a plain factor leaves the other's as it is.
        factors = [x for x in operands.values() if unit_of(x) is not None]
        product = factors[0][..., :1, :1] * unit_of(factors[1]) if factors[1:] else factors
        require_one_unit(product=product, **terms, out=out)
    arrays = _views({**operands, **{name: x for name, x in terms.items() if x is not None}})
    first = next(iter(arrays.values()))
    target = None if out is None else first.kind.view_out(out, first)
    vendor, distrusts = means = (None, False) if arguments.combiner else _means(first)
    scalars = pack_scalars("f8" if first.dtype.itemsize == 8 else "f4", alpha, beta)
    gather: Any = TopK if top else listed and functools.partial(named_tuple, listed)
    # Each value of these is read just before that of the result is written.
    updated = () if arguments.reducer else ("c", "bias")
    if activation is not None or isinstance(reduce, Recordable):
        request, words = _generated(epilogue, first, means, has_out=out is not None)
        scalars += pack_words(words)
        gather = _as_tuple if getattr(reduce, "is_tuple", False) else gather
    else:
        updates = bool(target and any(target.is_same(arrays[x]) for x in updated if x in arrays))
        request = GemmRequest(arguments, vendor, updates, distrusts)
    return engine.call(
        TopKRequest(request, *top) if top else request,
        arrays,
        target,
        out,
        ending=engine.Gathered(gather) if gather else None,
        holds=None if arguments.combiner else lambda a: _means(a) == means,
        scalars=scalars,
        in_place=updated,
        alignment=ALIGNMENT,
    )


def _generated(
    epilogue: Epilogue, first: View, means: tuple[Vendor | None, bool], *, has_out: bool
) -> tuple[Any, tuple[int, ...]]:
    """The request, and the bits of the activation's numbers."""
    if written := is_written(epilogue.activation, epilogue.reduce):
        engine.note_look_at_data()  # a repeated call has to record again what the functions read
    operator = epilogue.reduce if isinstance(epilogue.reduce, Recordable) else None
    value = "f8" if first.dtype.itemsize == 8 else "f4"
    found = tracing.load_activations().recorded(epilogue.activation, value)
    fields, is_tuple = (operator.fields, operator.is_tuple) if operator else (1, False)
    if (len(found.codes), found.is_tuple) != (fields, is_tuple):
        wanted = f"a tuple of {fields}, which is the Operator's state" if is_tuple else "one value"
        got = f"a tuple of {len(found.codes)}" if found.is_tuple else "one value"
        raise TypeError(f"the activation must return {wanted}, and it returns {got}")
    if is_tuple and has_out:
        raise ValueError("out= takes one result, and this Operator gives a tuple")
    rule = operator and rule_of(operator.recorded(found.codes))
    shows_product = bool(epilogue.top) or not written
    request = imported("dpreduce._graph.gemm_call").EpilogueRequest(
        epilogue.arguments, found.steps, found.outputs, rule, *means, shows_product
    )
    return request, found.words


def _as_tuple(*fields: Any) -> tuple[Any, ...]:
    return fields


def _means(a: View) -> tuple[Vendor | None, bool]:
    """The vendor's precision is a setting that a program can change at any time."""
    return find_vendor(a), distrusts_matrix_unit(a, current.get())


def _views(arrays: Mapping[str, Any]) -> dict[str, View]:
    (first_name, array), *others = arrays.items()
    first = view_of(array)
    views, dtype = {first_name: first}, first.dtype.newbyteorder("=")
    for name, other in others:
        if isinstance(other, int | float | list | tuple) and dtype in FLOAT_TYPES:
            # Python's numbers have no type or place of their own.
            given = view_of(other).array
            typed = to_bfloat16(given) if dtype == BFLOAT16 else np.asarray(given, dtype)
            other = first.kind.from_host(typed, first).array
        views[name] = beside(name, other, first_name, first)
    return views
