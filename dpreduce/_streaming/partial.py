"""A reduction of part of the data: made from a chunk, merged with a later one, and finished."""

import functools
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import converted, is_masked_array
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core import options
from dpreduce._core.dtypes import BYTE, name_of
from dpreduce._core.errors import LostGradient
from dpreduce._core.layout import reduced_axes
from dpreduce._runtime.arguments import mask_view, view_of
from dpreduce._streaming.stages import Stages

FURTHER = tuple(f"x{k}" for k in range(2, 17))  # the names of the input's arrays after the first
# The arguments that go with each chunk. All but the last two must have its shape in a stand-in.
COMPANIONS = (*FURTHER, "weights", "where", "mean")
MASK = ("a mask", np.dtype(bool))  # among a form's companions, if its chunks are masked arrays


class Setup(NamedTuple):
    """A public function, and those of its arguments that hold for every chunk."""

    function: Any
    axis: int | tuple[int, ...] | None
    keywords: Mapping[str, Any]

    @property
    def stages(self) -> Stages:
        stages: Stages = self.function._stages
        return stages

    def gives_indices(self) -> list[bool]:
        """For each of its results."""
        names = self.keywords.get("names", self.function.__name__)
        return ["arg" in name for name in ([names] if isinstance(names, str) else names)]

    def describer(self, form: "Form") -> Callable[..., Any]:
        return self.stages.describe_masked if form.is_masked else self.stages.describe

    def on(self, function: Callable[..., Any], x: Any, companions: Mapping[str, Any]) -> Any:
        """`function` is the public one, or its `describe`."""
        named = {**self.keywords, **companions}
        arrays = [x, *(named.pop(name) for name in FURTHER if name in named)]
        if "operator" in named and len(arrays) > 1:
            arrays = [tuple(arrays)]
        elif self.function.__name__ == "vecdot":
            named["order"] = "C"  # as the states are
        return function(*arrays, axis=self.axis, **named)

    def on_stand_ins(
        self, function: Callable[..., Any], form: "Form", shape: tuple[int, ...]
    ) -> Any:
        """On host arrays of ones that take no memory."""

        def ones(dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
            return np.broadcast_to(np.ones((), dtype), shape)

        companions = {
            name: ones(dtype, shape if name in COMPANIONS[:-2] else ())
            for name, dtype in form.companions
            if name in COMPANIONS
        }
        # 0-d chunks lie along an axis that the result must not keep.
        flat = {"keepdims": False} if not form.shape and "keepdims" in self.keywords else {}
        x = ones(form.dtype, shape)
        return self.on(function, np.ma.MaskedArray(x) if form.is_masked else x, companions | flat)


class Form(NamedTuple):
    """What the chunks of one reduction have in common."""

    dtype: np.dtype
    shape: tuple[int | None, ...]  # None for a reduced axis
    companions: tuple[tuple[str, np.dtype], ...]

    @property
    def is_masked(self) -> bool:
        return MASK in self.companions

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
    states: tuple[Any, ...]  # none if there are no elements
    like: View | None  # the result goes beside this array

    def __reduce__(self) -> tuple[Any, ...]:
        return Partial, (self.form, self.length, self.states, None)


def form_of(
    setup: Setup, dtype: np.dtype, shape: tuple[int, ...], companions: Mapping[str, np.dtype]
) -> tuple[Form, int]:
    """And the elements behind each result."""
    keeps_rank = setup.axis is not None or bool(setup.keywords.get("keepdims"))
    return _form(setup.axis, keeps_rank, dtype, shape, *companions.items())


@functools.lru_cache(maxsize=256)
def _form(
    axis: int | tuple[int, ...] | None,
    keeps_rank: bool,
    dtype: np.dtype,
    shape: tuple[int, ...],
    *companions: tuple[str, np.dtype],
) -> tuple[Form, int]:
    axes = reduced_axes(axis, len(shape))
    # Otherwise chunks of any rank follow each other.
    kept = tuple(None if d in axes else n for d, n in enumerate(shape)) if keeps_rank else (None,)
    others = sorted(
        (name, np.dtype(bool) if name == "where" else _native_order(own))
        for name, own in companions
    )
    return Form(_native_order(dtype), kept, tuple(others)), math.prod(shape[d] for d in axes)


def unforced() -> AbstractContextManager[None]:
    return options.override(**options.current.get().unforced()._asdict())


def of_chunk(
    setup: Setup,
    chunk: Any,
    companions: Mapping[str, Any],
    like: View | None = None,
    masked: bool | None = None,
) -> Partial:
    """`masked` is what the other chunks are, if that is known."""
    given = {name: _on_arrival(x, masked) for name, x in {"": chunk, **companions}.items()}
    try:
        views = {
            key: view_of(np.asarray(x) if is_masked_array(x) else x) for key, x in given.items()
        }
    except LostGradient:
        if not all(setup.gives_indices()):
            raise
        return of_chunk(setup, chunk.detach(), companions, like, masked)
    source, chunk, collect = views.pop(""), given.pop(""), setup.stages.collect
    masked = masked or is_masked_array(chunk) or any(map(is_masked_array, given.values()))
    if "x2" in views and views["x2"].shape != source.shape:
        raise ValueError(f"x1 has shape {source.shape} and x2 {views['x2'].shape}; they must match")
    dtypes = {name: view.dtype for name, view in views.items()}
    form, length = form_of(setup, source.dtype, source.shape, dtypes | dict([MASK] * masked))
    describe = setup.describer(form)
    like = like or source.kind.empty((0,), BYTE, source)

    def example() -> Any:
        return setup.on_stand_ins(describe, form, form.with_length(1))

    if not length:
        # These raise as the function would.
        with unforced():
            collect(example(), example)
        if "where" in companions and not is_masked_array(given["where"]):
            mask_view(companions["where"], source)
        return Partial(form, 0, (), like)
    given |= {name: x for name, x in companions.items() if not is_masked_array(given[name])}
    states = collect(setup.on(describe, chunk if masked else source, given), example)
    if states is None:
        copies = {name: _copied(view) for name, view in views.items()}
        with unforced():
            states = collect(setup.on(describe, _copied(source), copies), example)
    assert states
    return Partial(form, length, states, like)


def _copied(view: View) -> Any:
    """On the host. The view may be a broadcast of its array."""
    return np.broadcast_to(view.kind.to_host(view.kind.view(view.array)), view.shape)


def _on_arrival(value: Any, masked: bool | None) -> Any:
    if type(value) in (np.ndarray, View) or kind_of(value) is not NUMPY:
        return value
    array = converted(value)
    hides_nothing = masked is False and is_masked_array(array) and not np.ma.is_masked(array)
    return np.asarray(array) if hides_nothing else array


def check(setup: Setup, partial: Partial) -> None:
    """Raises unless its states fit its form, as native code will take them to."""
    form, length, states, _ = partial
    if type(length) is not int or not 0 <= length < 1 << 63 or bool(length) != bool(states):
        raise ValueError("the count of elements is wrong")
    if length:
        call = setup.on_stand_ins(setup.describer(form), form, form.with_length(length))
        setup.stages.check(call, states)


def merged(setup: Setup, early: Partial, late: Partial, name: str) -> Partial:
    if late.form is not early.form:
        early.form.require(late.form, name)
    states = early.states or late.states
    if early.states and late.states:
        operator = setup.keywords.get("operator")
        states = setup.stages.merge(early.states, late.states, early.length, operator)
    return Partial(early.form, early.length + late.length, states, early.like or late.like)


def finished(setup: Setup, partial: Partial) -> Any:
    form, stages = partial.form, setup.stages
    shape = form.with_length(partial.length)
    if partial.length:
        result = stages.finish(
            setup.on_stand_ins(setup.describer(form), form, shape), partial.states
        )
    else:
        with unforced():
            result = setup.on_stand_ins(setup.function, form, shape)
    return _beside(result, partial.like) if partial.like and not form.is_masked else result


def _beside(result: Any, like: View) -> Any:
    if not isinstance(result, tuple):
        return like.kind.present(like.kind.from_host(np.asarray(result), like))
    parts = [_beside(part, like) for part in result]
    return result._make(parts) if hasattr(result, "_make") else tuple(parts)


def _native_order(dtype: np.dtype) -> np.dtype:
    return dtype.newbyteorder("=") if not dtype.isnative else dtype
