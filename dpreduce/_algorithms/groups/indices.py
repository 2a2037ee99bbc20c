"""Checks labels and offsets. The kernels trust offsets, and report a label that is too large."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dpreduce._algorithms.reduce import framed, rules
from dpreduce._algorithms.reduce.call import summary
from dpreduce._algorithms.reduce.computed import Computed
from dpreduce._algorithms.reduce.prepare import ReduceRequest
from dpreduce._arrays.base import View
from dpreduce._core.dtypes import name_of
from dpreduce._core.layout import Description
from dpreduce._core.options import current
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import companion
from dpreduce._runtime.program import OUT, Program, Site


def integers(name: str, value: Any, source: View) -> View:
    if isinstance(value, list | tuple | range) and not np.size(value):
        value = np.array(value, "i8")
    view = companion(name, value, source)
    if view.dtype.kind not in "biu":
        cure = ". numpy.unique(keys, return_inverse=True) numbers other keys" * (name == "labels")
        raise TypeError(f"{name} must be integers, not {name_of(view.dtype)}{cure}")
    return view


def groups_in(labels: View) -> int:
    """It waits for the device."""
    return 0 if 0 in labels.shape else max(int(summary(rules.MAX, labels)) + 1, 0)


def too_large(labels: View, size: int) -> ValueError:
    return ValueError(f"the label {groups_in(labels) - 1} is too large for size={size}")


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
        launch = program.steps[0].launch  # type: ignore[attr-defined]
        return program._replace(steps=(lambda x, length: launch([x["a"], x["a"], x[OUT]], length),))


def require_ordered(offsets: View, length: int) -> None:
    """It waits for the device."""
    options, scalars = current.get().unforced(), length.to_bytes(8, "little")
    _, results = engine.run(_Disorder(), options, {"a": offsets}, scalars=scalars)
    assert results
    if not offsets.kind.item(results[0]):
        return
    values = offsets.kind.to_host(offsets)
    if (outside := np.flatnonzero((values < 0) | (values.astype("u8") > length))).size:
        raise ValueError(
            f"offsets[{outside[0]}] is {values[outside[0]]}, outside an axis of {length} elements"
        )
    at = np.argmax(values[1:] < values[:-1])
    raise ValueError(
        f"offsets must not fall, but {values[at + 1]} follows offsets[{at}]={values[at]}"
    )
