"""What the families with framed kernels share: from a planner's choice to a launch and a Plan."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import COMPLEX, part_of, size_of
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import code_of, dtype_of
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.plan import Plan, Workspace, ceil_div
from dpreduce._kernels import expression, framed_catalogue, loader, structs
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.dispatch import Dispatch, Pass, in_launches
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.loader import Frame, Loader, Source
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime.program import Buffer, Launch, Site, bound

CACHE_LINE = 64
SHORT_AXIS = 32  # below this, a CPU's vectors lie across the other axes wherever those are
# A CPU's work is cut into about so many jobs of at least so many elements. Neither depends on the
# number of threads, and so the results do not.
CPU_JOBS, CPU_JOB_ELEMENTS = 64, 1 << 16


class Stage(NamedTuple):
    name: str
    jobs: int
    per_group: int = 1  # the jobs of a GPU's work-group
    fields: Mapping[str, int] | None = None  # of the Work, for this stage alone


class Framed(NamedTuple):
    """A planner's choice for one kernel."""

    kernel: Kernel
    variant: str
    stages: Sequence[Stage]
    fields: Mapping[str, int | bytes]
    group_size: int | None  # None on a CPU
    scratch_bytes: int = 0
    strategy: str = "item"
    splits: int = 1
    why: str = ""
    across: bool = False  # neighbours in memory belong to different results
    carried_bytes: int = 0  # of the states that a scan hands on
    items_per_unit: int | None = None  # that the plan counts on, if not the usual number
    named_barriers: bool = False
    matrix_unit: str | None = None


class Buffers(NamedTuple):
    """The names of a Frame's buffers. Any memory stands in for one that is not used."""

    out: str
    given: str | None = None
    scratch: str | None = None
    extra: str | None = None


def runs_work_groups(name: str, site: Site, device: Device, finishes: Sequence[str] = ()) -> bool:
    """Raises for forced options, which have no meaning here, except for these `finishes`."""
    served = {"strategy": ["item"] * (device.architecture == "cpu"), "finish": finishes}
    for option in "strategy", "finish", "barrier":
        if (value := getattr(site.options, option)) not in (None, *served.get(option, ())):
            raise ValueError(f"{option}={value!r} cannot serve {name} on {device.name}")
    return uses_work_groups(site.backend, device, site.options)


def source_of(
    arrays: Sequence[Description], order: Sequence[int], parts: tuple[Expression, ...]
) -> Source:
    """Its positions count through the axes in this order, the outermost first."""
    loader.require_few_arrays(len(arrays) + structs.FRAME_BUFFERS)
    computed = Computed(tuple(arrays), (0,) * len(arrays), tuple(order), (), (), 0)
    return computed.walked(frozenset(order), (), 1, indexed=False)[1]._replace(parts=parts)


def elements_of(arrays: Sequence[Description]) -> list[Number]:
    return [expression.element(k, code_of(x.dtype, "")) for k, x in enumerate(arrays)]


def distance(array: Description, axis: int) -> float:
    """Between neighbours in memory. An axis along which nothing changes lies outermost."""
    return (array.shape[axis] > 1 and abs(array.strides[axis])) or np.inf


def by_distance(array: Description, axes: Sequence[int]) -> list[int]:
    """The outermost first. An axis along which nothing changes keeps its place."""
    moving = [d for d in axes if distance(array, d) < np.inf]
    ordered = iter(sorted(moving, key=lambda d: -distance(array, d)))
    return [next(ordered) if d in moving else d for d in axes]


def beside(array: Description, axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """The other axes: those that lie outside these in memory, and those inside."""
    kept = by_distance(array, [d for d in range(len(array.shape)) if d not in axes])
    own = min((distance(array, d) for d in axes), default=0)
    inside = (place for place, d in enumerate(kept) if distance(array, d) < own)
    split = next(inside, len(kept))
    return kept[:split], kept[split:]


def laid_out(name: str, dtype: np.dtype, sizes: Mapping[int, int]) -> Buffer:
    """`sizes` is in the order of memory. Its keys rise in the order of the result's axes."""
    axes = tuple(map(list(sizes).index, sorted(sizes)))
    return Buffer(name, tuple(sizes.values()), dtype, None if axes == tuple(sorted(axes)) else axes)


def aligned(size: int, to: int = CACHE_LINE) -> int:
    return ceil_div(size, to) * to


def framed_launch(
    site: Site,
    chosen: Framed,
    source: Source,
    arrays: Sequence[str],
    buffers: Buffers,
    shifts: Sequence[int] = (),
    for_gpu: Callable[[Source], tuple[Loader, tuple[int, ...]]] = loader.for_gpu_samples,
) -> Launch:
    """`shifts` are the bytes from each array's address to its first position."""
    work, variants, stages = framed_catalogue.work_of(chosen.kernel)
    variant = structs.member(variants, chosen.variant) if variants else 0

    def packed(stage: Stage, first_group: int) -> bytes:
        number = structs.member(stages, stage.name) if stages else 0
        own = structs.PASS.pack(
            first_group=first_group, jobs=stage.jobs, variant=variant, stage=number
        )
        return work.pack(**{"pass": own, **chosen.fields, **(stage.fields or {})})

    passes: list[Pass] = []
    for stage in chosen.stages:
        if chosen.group_size:
            groups = ceil_div(stage.jobs, stage.per_group)
            passes += in_launches(functools.partial(packed, stage), groups)
        elif stage.jobs:
            passes.append(Pass(packed(stage, 0), stage.jobs))
    own, words = (for_gpu if chosen.group_size else loader.for_cpu)(source)
    names = (*(name or buffers.out for name in buffers[1:]), *arrays, buffers.out)
    dispatch = Dispatch(
        chosen.kernel.name,
        (*[0] * structs.FRAME_BUFFERS, *(shifts or [0] * len(arrays)), 0),
        tuple(passes),
        chosen.group_size,
        Workspace(),
        loader=own._replace(frame=Frame(variant, work.size)),
        words=words,
        named_barriers=chosen.named_barriers,
        items_per_unit=chosen.items_per_unit,
        may_start_early=not chosen.matrix_unit,
        matrix_unit=chosen.matrix_unit,
    )
    return bound(site, dispatch, names)


def plan_of(site: Site, device: Device, chosen: Framed, results: int, length: int) -> Plan:
    finish = "two_pass" if chosen.splits > 1 else "none"
    finish = "look_back" if any(x.name == "look_back" for x in chosen.stages) else finish
    return Plan(
        site.backend,
        device.name,
        chosen.kernel.name,
        chosen.strategy,
        "atomic" if chosen.variant == "atomics" else finish,
        "perpendicular" if chosen.across else "parallel",
        results,
        length,
        chosen.splits,
        max((ceil_div(x.jobs, x.per_group) for x in chosen.stages), default=0),
        chosen.group_size or 1,
        chosen.scratch_bytes,
        chosen.why,
    )


def mapping(
    site: Site, inputs: Sequence[tuple[str, Description]], target: str, value: Expression
) -> tuple[Plan, Launch]:
    """Stores an expression over the named arrays, which have one shape, in C order."""
    names, arrays = zip(*inputs, strict=True)
    shape, dtype = arrays[0].shape, dtype_of(value.code)
    arrays += (Description(dtype, shape, contiguous_strides(shape, dtype.itemsize), 0),)
    computed = Computed(arrays, (0,) * len(arrays), tuple(range(len(shape))), (), ((value,),), 0)
    plan, dispatch = plan_map(site, site.device(), computed, ())
    return plan, bound(site, dispatch, (*names, target, target))


def filling(site: Site, device: Device, name: str, count: int, code: str, bits: bytes) -> Launch:
    """Gives so many elements of this type these bits."""
    size = size_of(part_of(code))
    stored = code if code in COMPLEX else f"u{size}"
    words = [bits[at : at + size].ljust(8, b"\0") for at in range(0, size_of(code), size)]
    parts = tuple(expression.scalar(k, part_of(stored)) for k in range(len(words)))
    target = Description(dtype_of(stored), (count,), (size_of(code),), 0)
    computed = Computed((target,), (0,), (0,), (), (parts,), len(words))
    return bound(site, plan_map(site, device, computed, ())[1], (name, name), b"".join(words))
