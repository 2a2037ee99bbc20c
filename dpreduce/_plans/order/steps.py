"""Single steps on views, for the functions whose later steps depend on what earlier ones find.

Each runs at once, so the caller works under `engine.aside`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.options import current
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.reduce.fields import rule_named
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import broadcast
from dpreduce._runtime.program import OUT, Buffer, Program, Site, bound

# The elements that a series of steps takes at a time. A CPU's stay near its cache, and a device
# gets enough to hide its launches and waits.
HOST_BLOCK, DEVICE_BLOCK = 1 << 20, 1 << 24


class _Map(NamedTuple):
    formula: Callable[..., Expression]
    settings: tuple[tuple[str, Any], ...]
    numbers: int
    counted: tuple[int, ...]

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        arrays = tuple(inputs.values())
        shape, operands = arrays[0].shape, [x.re for x in framed.elements_of(arrays)]
        order, shifts = tuple(range(len(shape))), (0,) * len(arrays)
        computed = Computed(arrays, shifts, order, (), (), self.numbers, names=tuple(inputs))
        operands += [ex.scalar(k, "i8") for k in range(self.numbers)]
        if self.counted:
            computed, index = computed.with_index(self.counted)
            operands.append(ex.cast(index, "i8"))
        value = self.formula(*operands, **dict(self.settings))
        dtype = dtype_of(value.code)
        target = Description(dtype, shape, contiguous_strides(shape, dtype.itemsize), 0)
        computed = computed._replace(
            arrays=(*computed.arrays, target), shifts=(*computed.shifts, 0), stores=((value,),)
        )
        plan, dispatch = plan_map(site, site.device(), computed, ())
        launch = bound(site, dispatch, (*computed.names, OUT, OUT), None if self.numbers else b"")
        return Program(plan, (launch,), (Buffer(OUT, shape, dtype),))


def mapped(
    formula: Callable[..., Expression],
    *views: View,
    numbers: Sequence[int] = (),
    counted: tuple[int, ...] = (),
    shape: tuple[int, ...] | None = None,
    **settings: Any,
) -> View:
    """A C-ordered array of the formula's values. The views broadcast, and are not empty.

    The formula takes their elements, then the numbers, and then the position along the `counted`
    axes. New numbers compile nothing, while new settings, which come as keywords, do.
    """
    shape = shape or np.broadcast_shapes(*(x.shape for x in views))
    inputs = {f"a{k}": broadcast("an operand", x, shape) for k, x in enumerate(views)}
    request = _Map(formula, tuple(settings.items()), len(numbers), counted)
    _, found = engine.run(request, current.get(), inputs, scalars=np.array(numbers, "i8").tobytes())
    assert found
    return found[0]


def reduction(name: str, view: View, axes: tuple[int, ...] | None = None) -> View:
    _, found = engine.run(ReduceRequest(rule_named(name), axes), current.get(), {"a": view})
    assert found
    return found[0]


def own_array(view: View) -> View:
    """With an `array` of just its elements, as the array's library needs it."""
    kind = view.kind
    return kind.view(kind.strided(view.array, view.address, view.dtype, view.shape, view.strides))


def reshaped(view: View, *shape: int) -> View:
    """Of a C-ordered array."""
    return own_array(view.part(0, shape, contiguous_strides(shape, view.dtype.itemsize)))


def taken(view: View, positions: View) -> View:
    """The elements of a C-ordered array that lie at these flat positions."""
    return view.kind.take(reshaped(view, math.prod(view.shape)), positions)


def converted(view: View, dtype: np.dtype) -> View:
    """A C-ordered copy."""
    copy = view.kind.empty(view.shape, dtype, view)
    view.kind.assign(copy, view)
    return copy


def on_host(view: View) -> np.ndarray:
    return view.kind.to_host(view)


def device_of(view: View) -> Device:
    return Site(view.backend, view.place, current.get()).device()


def widest_float(view: View) -> str:
    return "f8" if device_of(view).fp64 else "f4"


def block_size(view: View) -> int:
    return HOST_BLOCK if view.backend == "host" else DEVICE_BLOCK


def require_no_plan(what: str) -> None:
    if current.get().explain:
        raise TypeError(f"{what} have no single plan to explain, as the data decide their steps")
