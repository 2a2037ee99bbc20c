"""Checks labels and offsets. The kernels trust offsets, and report a label that is too large."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from dpreduce._core.dtypes import name_of
from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_array, as_number, view_of
from dpreduce._runtime.program import OUT, Launch, Program, Site
from dpreduce._runtime.repeat import repeatable


def integers(name: str, value: Any) -> Any:
    """As an array, which lies where the value did."""
    if isinstance(value, list | tuple | range) and not np.size(value):
        value = np.array(value, "i8")
    array, view = as_array(value)
    if view.dtype.kind not in "biu":
        cure = ". numpy.unique(keys, return_inverse=True) numbers other keys" * (name == "labels")
        raise TypeError(f"{name} must be integers, not {name_of(view.dtype)}{cure}")
    return array


def groups_in(labels: Any) -> int:
    """It waits for the device."""
    return max(cast(int, as_number(engine.aside(_largest, labels))) + 1, 0)


@repeatable
def _largest(labels: Any) -> Any:
    view = view_of(labels)
    return -1 if 0 in view.shape else engine.call(ReduceRequest(rules.MAX, None), {"a": view})


def too_large(labels: Any, size: int) -> ValueError:
    return ValueError(f"the label {groups_in(labels) - 1} is too large for size={size}")


def require_ordered(offsets: Any, length: int) -> None:
    """It waits for the device."""
    if not as_number(engine.aside(_any_disorder, offsets, length)):
        return
    view = view_of(offsets)
    values = view.kind.to_host(view)
    if (outside := np.flatnonzero((values < 0) | (values.astype("u8") > length))).size:
        raise ValueError(
            f"offsets[{outside[0]}] is {values[outside[0]]}, outside an axis of {length} elements"
        )
    at = np.argmax(values[1:] < values[:-1])
    raise ValueError(
        f"offsets must not fall, but {values[at + 1]} follows offsets[{at}]={values[at]}"
    )


@repeatable
def _any_disorder(offsets: Any, length: int) -> Any:
    view = view_of(offsets)
    if len(view.shape) != 1 or not view.shape[0]:
        raise ValueError(
            "offsets must be a vector with one more entry than there are segments, but it has "
            f"shape {view.shape}"
        )
    return engine.call(_Disorder(), {"a": view}, scalars=length.to_bytes(8, "little"))


class _Disorder(NamedTuple):
    """Whether any offset falls, or lies outside the axis, whose length is the call's scalar."""

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        offsets = inputs["a"]
        several = offsets.shape[0] > 1
        pairs = offsets._replace(shape=(offsets.shape[0] - several,))
        shift = offsets.strides[0] * several
        later = pairs._replace(misalignment=(offsets.misalignment + shift) % 16)
        # As unsigned numbers, negative offsets are too large.
        start, end = (ex.cast(x.re, "u8") for x in framed.elements_of([pairs, later]))
        bad = Number(ex.cast((start > end) | (end > ex.scalar(0, "u8")), "u1"))
        computed = Computed((pairs, later), (0, shift), (0,), (bad,), (), 1)
        operand = {"a": pairs._replace(dtype=np.dtype("u1"))}
        program = ReduceRequest(rules.ANY, None).prepare(site, operand, None, False, computed)
        launch = Launch(program.launches[0].kernel, (("a", 0), ("a", 0), (OUT, 0)), None)
        return program._replace(launches=(launch,))
