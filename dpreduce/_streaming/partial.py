"""A reduction of part of the data: made from a chunk, merged with a later one, and finished.

It calls the public function itself, so that its checks, types and results are that function's.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from dpreduce._algorithms.reduce import states as _states
from dpreduce._algorithms.reduce.states import States
from dpreduce._arrays.base import View
from dpreduce._core.dtypes import BYTE, name_of
from dpreduce._core.layout import reduced_axes
from dpreduce._runtime.arguments import mask_view, view_of

# The arguments that go with each chunk. The first two must have its shape in a stand-in.
COMPANIONS = ("x2", "weights", "where", "mean")


class Call(NamedTuple):
    function: Callable[..., Any]
    axis: int | tuple[int, ...] | None
    keywords: Mapping[str, Any]

    def on(self, x: Any, companions: Mapping[str, Any]) -> Any:
        named = {**self.keywords, **companions}
        arrays = [x, named.pop("x2")] if "x2" in named else [x]
        if len(arrays) == 2:
            named["order"] = "C"  # as the states are
        return self.function(*arrays, axis=self.axis, **named)

    def on_stand_ins(self, form: "Form", shape: tuple[int, ...]) -> Any:
        """On host arrays of ones that take no memory."""

        def ones(dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
            return np.broadcast_to(np.ones((), dtype), shape)

        companions = {
            name: ones(dtype, shape if name in COMPANIONS[:2] else ())
            for name, dtype in form.companions
        }
        # 0-d chunks lie along an axis that the result must not keep.
        flat = {"keepdims": False} if not form.shape and "keepdims" in self.keywords else {}
        return self.on(ones(form.dtype, shape), companions | flat)


class Form(NamedTuple):
    """What the chunks of one reduction have in common."""

    dtype: np.dtype
    shape: tuple[int | None, ...]  # None for a reduced axis
    companions: tuple[tuple[str, np.dtype], ...]

    def with_length(self, length: int) -> tuple[int, ...]:
        sizes = iter([length])
        return tuple(next(sizes, 1) if size is None else size for size in self.shape or (None,))

    def require(self, other: "Form", name: str) -> None:
        if other.shape != self.shape:
            shapes = (str(form.shape).replace("None", "any") for form in (other, self))
            raise ValueError(f"{name} has shape {next(shapes)}, and earlier data {next(shapes)}")
        if other.dtype != self.dtype:
            types = name_of(other.dtype), name_of(self.dtype)
            raise TypeError(f"{name} holds {types[0]}, and earlier data {types[1]}")
        if other.companions != self.companions:
            now, before = (
                ", ".join(f"{role} of {name_of(dtype)}" for role, dtype in form.companions)
                or "no other array"
                for form in (other, self)
            )
            raise TypeError(f"{name} comes with {now}, and earlier data with {before}")


class Partial(NamedTuple):
    form: Form
    length: int  # elements behind each result
    states: tuple[States, ...]  # none if there are no elements
    like: View | None  # the result goes beside this array

    def __reduce__(self) -> tuple[Any, ...]:
        return Partial, (self.form, self.length, self.states, None)


Form.__module__ = Partial.__module__ = "dpreduce._partial"  # as stored pickles have it


def form_of(
    call: Call, dtype: np.dtype, shape: tuple[int, ...], companions: Mapping[str, np.dtype]
) -> Form:
    axes = reduced_axes(call.axis, len(shape))
    kept = tuple(None if d in axes else size for d, size in enumerate(shape))
    if call.axis is None and not call.keywords.get("keepdims"):
        kept = (None,)  # chunks of any rank follow each other
    others = sorted(
        (name, np.dtype(bool) if name == "where" else _native_order(own))
        for name, own in companions.items()
    )
    return Form(_native_order(dtype), kept, tuple(others))


def of_chunk(call: Call, chunk: Any, companions: Mapping[str, Any]) -> Partial:
    source = view_of(chunk)
    views = {name: view_of(value) for name, value in companions.items()}
    if "x2" in views and views["x2"].shape != source.shape:
        raise ValueError(f"x1 has shape {source.shape} and x2 {views['x2'].shape}; they must match")
    form = form_of(call, source.dtype, source.shape, {name: x.dtype for name, x in views.items()})
    length = math.prod(source.shape[d] for d in reduced_axes(call.axis, len(source.shape)))
    with _states.unforced(), _states.collecting(dry=True) as wanted:
        call.on_stand_ins(form, form.with_length(1))
    like = source.kind.empty((0,), BYTE, source)
    if not length:
        if "where" in companions:
            mask_view(companions["where"], source)  # it raises as the function would
        return Partial(form, 0, (), like)

    with _states.collecting(dry=True) as planned:
        call.on(chunk, companions)
    alike = [states.kind for states in planned] == [states.kind for states in wanted]
    if not alike:
        # Irregular memory, or a device without float64, would get another operator.
        chunk, companions = _on_host(source), {name: _on_host(view) for name, view in views.items()}
    with nullcontext() if alike else _states.unforced(), _states.collecting() as found:
        call.on(chunk, companions)
    return Partial(form, length, tuple(found), like)


def merged(early: Partial, late: Partial, name: str) -> Partial:
    early.form.require(late.form, name)
    states = early.states or late.states
    if early.states and late.states:
        pairs = zip(early.states, late.states, strict=True)
        states = tuple(_states.merged(*pair, early.length) for pair in pairs)
    return Partial(early.form, early.length + late.length, states, early.like or late.like)


def finished(call: Call, partial: Partial) -> Any:
    shape = partial.form.with_length(partial.length)
    if partial.length:
        with _states.finishing(partial.states):
            result = call.on_stand_ins(partial.form, shape)
    else:
        with _states.unforced():
            result = call.on_stand_ins(partial.form, shape)
    return _beside(result, partial.like) if partial.like else result


def _beside(result: Any, like: View) -> Any:
    if not isinstance(result, tuple):
        return like.kind.present(like.kind.from_host(np.asarray(result), like))
    parts = [_beside(part, like) for part in result]
    return result._make(parts) if hasattr(result, "_make") else tuple(parts)


def _native_order(dtype: np.dtype) -> np.dtype:
    return dtype.newbyteorder("=") if not dtype.isnative else dtype


def _on_host(view: View) -> np.ndarray:
    array = view.kind.to_host(view)
    return array.astype(_native_order(array.dtype), copy=False)
