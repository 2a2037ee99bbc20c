"""Everything about a reduction that does not depend on the data: checks, types, plan and kernel."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import COMPLEX, is_inexact, size_of
from dpreduce._core.dtypes import BYTE, code_of, dtype_of, is_swapped, on_device, rounded
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.fork import imported
from dpreduce._core.layout import (
    Description,
    contiguous_strides,
    reduced_axes,
    require_one_axis,
    require_out_shape,
)
from dpreduce._kernels.operators import MIXED_OPERATOR, OPERATORS
from dpreduce._plans.reduce import kernel, states, streaming
from dpreduce._plans.reduce.rules import Given, Rule, Typed, counting, on_whole_elements
from dpreduce._plans.reduce.settings import Member, Settings, in_planes, plane_length
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.arguments import as_number
from dpreduce._runtime.program import OUT, Buffer, Launch, Program, Site

# In place of results a call may leave its states, or it may make its results from such states.
COLLECT, FINISH = "collect", "finish"


class Initial(NamedTuple):
    number: complex
    spelling: str  # 0.0, -0.0 and False are equal, and must not share a cached call

    @classmethod
    def of(cls, value: object, name: str = "initial") -> "Initial":
        number = as_number(value)
        if number is None:
            raise TypeError(f"{name}= must be one number, not {type(value).__name__}")
        return cls(number, repr(number))

    def fitting(self, result: str, name: str = "initial") -> complex:
        number = self.number
        if isinstance(number, complex) and result not in (*COMPLEX, "b1"):
            raise TypeError(f"{name}={number} is complex, and the result is not")
        if result[0] in "iu":
            number, limits = int(number.real), np.iinfo(result)
            if not limits.min <= number <= limits.max:
                raise OverflowError(f"{name}={number} does not fit the result's {limits.dtype}")
        return number


class Joined(NamedTuple):
    """A reduction that shares its pass with others."""

    request: "ReduceRequest"
    roles: tuple[tuple[str, str], ...]  # each of its own arrays, with the name that the pass has


class ReduceRequest(NamedTuple):
    """Its inputs have one shape. The first is "a", then come any others, and last the masks."""

    rule: Rule
    axis: int | tuple[int, ...] | None
    keepdims: bool = False
    parameter: float = 0.0  # ddof, or a norm's order
    dtype: np.dtype | None = None
    initial: Initial | None = None
    casting: str = "unsafe"
    stage: str | None = None  # to FINISH, the last input is "states", and the others are not read
    joined: tuple[Joined, ...] = ()  # those that it stands for, if its rule is MIX

    def prepare(
        self,
        site: Site,
        inputs: Mapping[str, Description],
        out: Description | None,
        overlaps: bool,
        computed: Computed | None = None,
    ) -> Program:
        """With `computed`, the inputs only give its operands' names, types and shape."""
        device, source = site.device(tuned=True), inputs["a"]
        arrays = {name: array for name, array in inputs.items() if name != "states"}
        typed, initial, axes = self.checked(arrays, out, device.fp64)
        if computed:
            typed = on_whole_elements(typed, self.given(arrays, out, device.fp64))
        shown = [d for d in range(len(source.shape)) if self.keepdims or d not in axes]
        shape = tuple(1 if d in axes else source.shape[d] for d in shown)
        if out:
            require_out_shape(out, shape)

        written, result = dtype_of(typed.written), dtype_of(typed.result)
        strides, writes_out = (
            contiguous_strides(shape, 1 if typed.fields else written.itemsize),
            False,
        )
        if out and out.dtype == written == result and out.aligned and not overlaps:
            strides, writes_out = out.strides, True
        steps = [stride for d, stride in zip(shown, strides, strict=True) if d not in axes]
        length = math.prod(source.shape[d] for d in axes)
        if typed.read_as:
            arrays, axes, steps = _in_parts(typed, arrays, axes, steps)
        if computed and typed.shortcut and OPERATORS[typed.shortcut[0]].needs_digest:
            typed = typed._replace(shortcut=None)
        typed, plain = kernel.choose_operator(typed, arrays, initial is not None, bool(self.stage))
        sizes = [size for d, size in enumerate(arrays["a"].shape) if d not in axes]
        if self.stage == COLLECT:
            state_bytes = states.state_bytes(self.rule, typed.operator, typed.value)
            steps, typed = (
                list(contiguous_strides(sizes, state_bytes)),
                typed._replace(planes=(), fields=0),
            )
            shape, written, result = (math.prod(sizes) * state_bytes,), BYTE, BYTE

        planes = plane_length(math.prod(sizes)) if typed.planes else 0
        call = Settings(
            self.rule, typed, length, self.parameter, initial, planes, self.stage == COLLECT
        )
        as_it_lies = arrays["a"] if plain and not computed else None
        may_stream = not (
            as_it_lies or self.stage or uses_work_groups(site.backend, device, site.options)
        )
        streams = may_stream and streaming.is_quicker_generated(
            typed, computed or Computed.of(arrays), axes
        )
        launch: Launch | None
        scratch: tuple[Buffer, ...] = ()
        if self.stage == FINISH:
            plan, launch = states.finishing(site, call, math.prod(sizes), inputs["states"], arrays)
        elif kernel.is_compiled(site, device, typed, as_it_lies) and not streams:
            plan, launch = kernel.reducing(site, device, call, arrays, axes, steps, plain, computed)
        else:
            members = [Member(call, {name: name for name in arrays})]
            members = self.members(arrays, device.fp64, length=length) if self.joined else members
            plan, launch, scratch = imported("dpreduce._plans.reduce.generated_kernel").reducing(
                site, device, typed, members, arrays, axes, steps, computed
            )
        declared = in_planes(typed, shape) if typed.planes else Buffer(OUT, shape, written)
        declared = declared._replace(cast=None if written == result else result)
        results = () if writes_out and not typed.planes else (declared,)
        return Program(plan, (launch,) if launch else (), results, scratch)

    def checked(
        self, arrays: Mapping[str, Description], out: Description | None, fp64: bool
    ) -> tuple[Typed, np.ndarray | None, frozenset[int]]:
        """The types, the initial value and the axes. It raises for bad arguments."""
        if self.joined:
            axes = reduced_axes(self.axis, len(arrays["a"].shape))
            return mixed_types(self.members(arrays, fp64)), None, axes
        typed = self.rule.types(self.rule.operator, self.given(arrays, out, fp64))
        initial = _initial(self, typed)
        return typed, initial, _checked_axes(self, arrays["a"].shape, "mask" in arrays)

    def members(
        self,
        arrays: Mapping[str, Description],
        fp64: bool,
        *,
        length: int = 0,
        counts: bool = False,
    ) -> list[Member]:
        """Those of its pass, for a kernel that reads whole elements. If each `counts` its own
        elements, as in groups, scans and windows, the axis plays no part. It raises for bad
        arguments."""
        found = []
        for request, roles in self.joined or [Joined(self, tuple((x, x) for x in arrays))]:
            own = {role: arrays[name] for role, name in roles}
            if counts:  # a group or a window may be empty, whatever the reduction
                request = request._replace(axis=None)
                own = {role: x._replace(shape=(1,)) for role, x in own.items()}
            (typed, initial, _), given = (
                request.checked(own, None, fp64),
                request.given(own, None, fp64),
            )
            typed = counting(request.rule, given) if counts else on_whole_elements(typed, given)
            if self.joined:
                typed = typed._replace(written=typed.result, planes=typed.planes and typed.results)
            call = Settings(request.rule, typed, length, request.parameter, initial)
            found.append(Member(call, dict(roles)))
        return found

    def given(
        self, arrays: Mapping[str, Description], out: Description | None, fp64: bool
    ) -> Given:
        complaint = f"{self.rule.name} does not support arrays of type"
        first, *others = (
            code_of(x.dtype, complaint) for name, x in arrays.items() if not name.startswith("mask")
        )
        tested = [first, *others[:1]] if OPERATORS[self.rule.operator].paired else [first]
        return Given(
            first,
            None
            if self.dtype is None
            else on_device(code_of(self.dtype, "unsupported dtype="), fp64),
            code_of(out.dtype, "unsupported out= of type") if out else None,
            fp64,
            others[0] if others else None,
            masked=any(name.startswith("mask") for name in arrays),
            skips_nan=self.rule.skips_nan and any(map(is_inexact, tested)),
            parameter=self.parameter,
            casting=self.casting,
            has_initial=self.initial is not None,
        )


def mixed_types(members: Sequence[Member]) -> Typed:
    """Those of a pass with a plane for each result of its members."""
    planes = tuple(code for member in members for code in member.call.typed.results)
    return Typed(MIXED_OPERATOR, "u4", "u1", "u1", planes=planes, fields=1)


def _has_no_types(operator: str, given: Given) -> Typed:
    raise AssertionError("the members of a mix have the types")


MIX = Rule("mix", _has_no_types, MIXED_OPERATOR)


def _in_parts(
    typed: Typed, arrays: Mapping[str, Description], axes: frozenset[int], steps: list[int]
) -> tuple[dict[str, Description], frozenset[int], list[int]]:
    """The parts of a complex element become one more axis, along which masks repeat."""
    assert typed.read_as
    source, size, part = arrays["a"], size_of(typed.read_as), dtype_of(typed.read_as)
    part = part.newbyteorder() if is_swapped(source.dtype) else part
    parted = {**arrays, "a": source._replace(dtype=part)}
    if size == source.dtype.itemsize:
        return parted, axes, steps
    parted = {
        name: x._replace(shape=(*x.shape, 2), strides=(*x.strides, size * (name == "a")))
        for name, x in parted.items()
    }
    if typed.parts_apart:
        return parted, axes, [*steps, size_of(typed.written) // 2]
    return parted, axes | {len(source.shape)}, steps


def _checked_axes(request: ReduceRequest, shape: tuple[int, ...], masked: bool) -> frozenset[int]:
    rule = request.rule
    if rule.one_axis:
        require_one_axis(rule.name, request.axis)
    axes = reduced_axes(request.axis, len(shape))
    if rule.needs_elements and request.initial is None:
        if masked and rule.mask_needs_initial:
            raise ValueError(f"{rule.name} has no identity, so where= needs initial= too")
        if any(shape[d] == 0 for d in axes):
            raise ValueError(
                f"{rule.name} of no elements has no value: a reduced axis of the zero-size array "
                f"of shape {shape} is empty"
            )
    return axes


def _initial(request: ReduceRequest, typed: Typed) -> np.ndarray | None:
    if request.initial is None:
        return None
    number = request.initial.fitting(typed.result)
    if request.rule.skips_nan and request.rule.needs_elements and number != number:
        return None
    return rounded(number, typed.result)
