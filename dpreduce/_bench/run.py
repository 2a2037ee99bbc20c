"""Chooses the tables, and runs them on each back end."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from dpreduce._bench import (
    contests_table,
    families_table,
    first_runs_table,
    fused_table,
    gemm_table,
    general_table,
    programs_table,
    rows_table,
    scripts_table,
    small_table,
    start_table,
    sweep_table,
    threads_table,
)
from dpreduce._bench.applications import APPLICATIONS
from dpreduce._bench.ceiling import measure_ceiling
from dpreduce._bench.contests import Contest
from dpreduce._bench.fused import FUSED, Fused
from dpreduce._bench.general import GENERAL, General
from dpreduce._bench.groups import GROUPS
from dpreduce._bench.jobs import HALF_JOBS, JOBS, Job
from dpreduce._bench.labelled import LABELLED
from dpreduce._bench.measure import USUAL, Record
from dpreduce._bench.operators import OPERATORS
from dpreduce._bench.order import ORDER
from dpreduce._bench.products import PRODUCTS
from dpreduce._bench.programs import FUSED_JOBS, PROGRAMS, Workload
from dpreduce._bench.rows import ROWS, Row
from dpreduce._bench.scans import SCANS, WINDOWS
from dpreduce._bench.scripts import CONTROLS, SCRIPTS
from dpreduce._bench.sweep import POINTS, SIZE, Point
from dpreduce._bench.targets import Target

TABLES = (
    "rows",
    "fused",
    "gemm",
    "general",
    "fuse",
    "programs",
    "products",
    "scripts",
    "deferred",
    "applications",
    "groups",
    "order",
    "scans",
    "halves",
    "windows",
    "operators",
    "first-runs",
    "sweep",
    "small",
    "threads",
)
USUAL_TABLES = TABLES[: TABLES.index("halves")]
GPU_SCALE = 8
QUICK_SCALE = 1 / 64


class Selection(NamedTuple):
    """What goes into each of TABLES."""

    rows: Sequence[Row]
    fused: Sequence[Fused]
    gemm: Sequence[Job]
    general: Sequence[General]
    fuse: Sequence[Workload]
    programs: Sequence[Workload]
    products: Sequence[Workload]
    scripts: Sequence[Workload]
    deferred: Sequence[Workload]
    applications: Sequence[Workload]
    groups: Sequence[Contest]
    order: Sequence[Contest]
    scans: Sequence[Contest]
    halves: Sequence[Job]
    windows: Sequence[Contest]
    operators: Sequence[Contest]
    first_runs: Sequence[Workload]
    sweep: Sequence[Point]
    small: Sequence[Row]
    threads: Sequence[Row]

    def without_fp64(self) -> "Selection":
        """dpnp would quietly narrow such data."""
        return self._replace(
            rows=[row for row in self.rows if row.dtype != "float64"],
            general=[job for job in self.general if job.row.dtype != "float64"],
            sweep=[point for point in self.sweep if point.code not in ("f8", "c16")],
        )

    def labels(self) -> list[str]:
        tables: Iterable[Sequence[Any]] = self
        return [_label(entry) for entries in tables for entry in entries]


def select(tables: Collection[str], only: str = "") -> Selection:
    everything: list[Sequence[Any]] = [
        ROWS,
        FUSED,
        JOBS,
        GENERAL,
        FUSED_JOBS,
        PROGRAMS,
        PRODUCTS,
        SCRIPTS + CONTROLS,
        [x._replace(way="run") for x in SCRIPTS + CONTROLS],
        [x._replace(way="run") for x in APPLICATIONS],
        GROUPS + LABELLED,
        ORDER,
        SCANS,
        HALF_JOBS,
        WINDOWS,
        OPERATORS,
        [x._replace(way="first run") for x in SCRIPTS + CONTROLS + APPLICATIONS],
        POINTS,
        small_table.SMALL_ROWS,
        ROWS,
    ]
    return Selection._make(
        [entry for entry in entries if name in tables and only in _label(entry)]
        for name, entries in zip(TABLES, everything, strict=True)
    )


def _label(entry: Row | Fused | Job | General | Workload | Contest | Point) -> str:
    return f"{entry.label(SIZE)} ({entry.group})" if isinstance(entry, Point) else entry.label


def scale_for(target: Target, factor: float, *, quick: bool) -> float:
    return factor * (GPU_SCALE if target.is_gpu else 1) * (QUICK_SCALE if quick else 1)


def run_tables(target: Target, chosen: Selection, factor: float, *, quick: bool) -> Record:
    scale = scale_for(target, factor, quick=quick)
    chosen = chosen if target.fp64 else chosen.without_fp64()
    tables: dict[str, list[Record]] = {}
    section: Record = {"backend": target.backend, "device": target.device, "tables": tables}
    if chosen.rows or chosen.general or chosen.sweep:
        ceiling = measure_ceiling(target, scale, quick=quick)
        section["ceiling"] = {
            "gigabytes_per_second": ceiling.gigabytes_per_second,
            "reached_by": ceiling.reached_by,
        }
    if chosen.rows:
        rows = [row.scaled(scale) for row in chosen.rows]
        tables["rows"] = rows_table.table(target, rows, ceiling, quick=quick)
    if chosen.fused:
        fused = [job.scaled(scale) for job in chosen.fused]
        tables["fused"] = fused_table.table(target, fused, quick=quick)
    if chosen.gemm:
        jobs = [job.scaled(scale) for job in chosen.gemm]
        tables["gemm"] = gemm_table.table(target, jobs, quick=quick)
    if chosen.general:
        general = [job.scaled(scale) for job in chosen.general]
        tables["general"] = general_table.table(target, general, ceiling, quick=quick)
    for name in "fuse", "programs", "products":
        if programs := getattr(chosen, name):
            scaled = [program.scaled(scale) for program in programs]
            tables[name] = programs_table.table(target, scaled, quick=quick)
    for name in "scripts", "deferred", "applications":
        patches = name != "scripts"
        if (workloads := getattr(chosen, name)) and scripts_table.can_run(target, patches=patches):
            tables[name] = scripts_table.table(target, workloads, patches=patches, quick=quick)
    if chosen.first_runs and scripts_table.can_run(target, patches=True):
        tables["first-runs"] = first_runs_table.table(target, chosen.first_runs, quick=quick)
    for name in "groups", "order", "scans", "windows":
        if contests := getattr(chosen, name):
            sized = [contest.scaled(scale) for contest in contests]
            tables[name] = contests_table.table(target, sized, quick=quick)
    if chosen.operators:  # these are no larger on a GPU
        sized = [x.scaled(scale / (GPU_SCALE if target.is_gpu else 1)) for x in chosen.operators]
        tables["operators"] = contests_table.table(target, sized, quick=quick, pace=USUAL)
    if chosen.halves:
        jobs = [job.scaled(scale) for job in chosen.halves]
        tables["halves"] = gemm_table.half_table(target, jobs, quick=quick)
    if chosen.sweep:
        tables["sweep"] = sweep_table.table(target, chosen.sweep, scale, ceiling, quick=quick)
    if chosen.small:
        tables["small"] = small_table.table(target, chosen.small, quick=quick)
        tables["keywords"] = small_table.keyword_table(target, quick=quick)
        tables["families"] = families_table.table(target, quick=quick)
        tables["recording"] = small_table.recording_table(target, quick=quick)
        functions = list(dict.fromkeys(row.function for row in chosen.small))
        tables["start"] = start_table.table(target, functions, quick=quick)
    if chosen.threads and target.backend == "host":
        rows = [row.scaled(scale) for row in chosen.threads]
        tables["threads"] = threads_table.table(target, rows, quick=quick)
    return section


def all_right(section: Record) -> bool:
    return all(line.get("right", True) for table in section["tables"].values() for line in table)
