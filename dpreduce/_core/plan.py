"""What goes into the planner, and what comes out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dpreduce._core.codes import Types
from dpreduce._core.layout import Layout
from dpreduce._core.pickling import as_plain_tuples, lives_in, result_type

# Scratch that a device queue or stream keeps. A call that needs more gets its own.
POOLED_QUEUES = 16
POOLED_PARTIAL_BYTES = 4 << 20
POOLED_ZEROED_BYTES = 256 << 10


class GeneratedState(NamedTuple):
    """What a planner needs to know of a generated operator."""

    nbytes: int
    columns: int  # the states that a GPU's item holds


class Task(NamedTuple):
    """A normalisation's one reduced dimension is the row, whose step is that of the output."""

    operator: str
    types: Types
    layout: Layout
    item_size: int
    misalignment: int  # where the kernel starts reading, modulo 16
    loaded: bool = False  # the layout is that of the array which a loader stands for
    reused: bool = False  # all its arrays are broadcast, and so come from the caches
    arrays: int = 1  # that lie in memory
    generated: GeneratedState | None = None


class GroupSchedule(NamedTuple):
    """The struct of that name in reduce/job.hpp."""

    tiles: int
    lines_per_row: int
    lines: int
    spacing_log2: int
    inner_log2: int
    outer_log2: int
    column_spacing_log2: int
    tree: bool
    cluster_log2: int


class RowSchedule(NamedTuple):
    """The struct of that name in normalise/group_rows.hpp."""

    tiles: int
    rows: int
    rounds: int
    per_item: int
    team_log2: int
    spacing_log2: int
    cluster_log2: int
    lookahead: int
    wide_terms: bool


class ShortRowSchedule(NamedTuple):
    """The struct of that name in reduce/short_rows.hpp."""

    tiles_per_row: int
    tile_bytes: int
    results_per_tile: int
    cell: int
    cell_inverse: int
    segments: int
    sharers_log2: int
    pitch: int


class SimdSchedule(NamedTuple):
    """The struct Schedule in simd/schedule.hpp."""

    tiles: int
    tiles_per_row: int
    tiles_per_job: int
    inner_chunk: int
    outer_chunk: int
    columns: int
    fold: int
    cell: int = 1
    lookahead: int = 0
    quarters: bool = False


class Workspace(NamedTuple):
    """A kernel's memory for partial states, and for tickets and cells that are kept at zero."""

    partial_bytes: int = 0
    zeroed_bytes: int = 0

    @property
    def fits_pool(self) -> bool:
        return (
            self.partial_bytes <= POOLED_PARTIAL_BYTES and self.zeroed_bytes <= POOLED_ZEROED_BYTES
        )


class Geometry(NamedTuple):
    """The part of a plan that only a back end reads."""

    layout: Layout
    schedule: GroupSchedule | RowSchedule | ShortRowSchedule | SimdSchedule
    inner_splits: int = 1
    outer_splits: int = 1
    dense: bool = True
    partial_bytes: int = 0
    zeroed_bytes: int = 0
    cluster: int = 1  # work-groups
    normalises: bool = False
    items_per_unit: int | None = None  # that the plan counts on, if not the usual number

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.partial_bytes, self.zeroed_bytes)


@dataclass(frozen=True)
class Plan:
    """How one call runs. `dpreduce.explain` returns it, and printing it gives a summary."""

    backend: str  # "sycl", "host" or "cuda"
    device: str
    kernel: str
    strategy: str
    finish: str  # "none" when no result is split
    lines: str  # vector loads run "parallel" or "perpendicular" to the reduced axis
    results: int
    length: int  # elements behind each result
    splits: int  # jobs that share each result
    groups: int  # work-groups; on the host, jobs
    group_size: int
    scratch_bytes: int
    why: str
    barrier: str = "none"  # where the sub-groups that share a result meet
    teams: int = 1  # that cooperate inside a work-group
    tuning: str | None = None  # the file from `dpreduce bench --tune`, if the planner used one
    # In a cooperative reduction, the team that finishes each result of a full tile.
    slices: tuple[int, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return "\n".join(f"{name:<9} {text}" for name, text in self._rows().items())

    def _repr_html_(self) -> str:
        from html import escape

        cell = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {cell}>{name}</th><td {cell}>{escape(text)}</td></tr>"
            for name, text in self._rows().items()
        )
        return f"<table>{rows}</table>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _rows(self) -> dict[str, str]:
        work = f"{self.groups:,} work-groups of {self.group_size}"
        meeting = f", {self.teams} teams at {self.barrier} barriers" if self.teams > 1 else ""
        return {
            "backend": f"{self.backend} on {self.device}",
            "kernel": self.kernel,
            "sizes": f"{self.results:,} x {self.length:,} (results x elements in each)",
            "strategy": f"{self.strategy}, {self.lines} lines{meeting}",
            "finish": self.finish + (f", {self.splits:,} splits" if self.splits > 1 else ""),
            "work": f"{self.groups:,} jobs" if self.backend == "host" else work,
            "scratch": f"{self.scratch_bytes:,} bytes",
            "why": self.why,
        } | ({"tuning": self.tuning} if self.tuning else {})


lives_in("dpreduce", Plan)


@result_type
@dataclass(frozen=True, kw_only=True)
class ReductionPlan(Plan):
    _geometry: Geometry = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_geometry": as_plain_tuples(self._geometry)}


@result_type
@dataclass(frozen=True, kw_only=True)
class GemmPlan(Plan):
    """`splits` is the total split of K, and `groups` counts those of one panel."""

    depth: int  # K, or the number of tiles
    vendor: str | None  # the library that computes the product, if dpreduce does not
    panels: int
    unit: str | None = None  # the matrix instruction of dpreduce's own kernel, if it uses one

    def _rows(self) -> dict[str, str]:
        rows = super()._rows()
        rows["sizes"] += f", from a depth of {self.depth:,}"
        if self.panels > 1:
            rows["work"] += f" for each of {self.panels:,} panels"
        return rows | {"unit": self.unit or ("the vendor's choice" if self.vendor else "none")}


def ceil_div(number: int, by: int) -> int:
    return -(-number // by)


def log2(number: int) -> int:
    return max(number, 1).bit_length() - 1


def power_below(number: int) -> int:
    return 1 << log2(number)


def power_above(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
