"""Draws a report's tables, one panel each."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from dpreduce._bench.measure import OURS, Record
from dpreduce._bench.sweep import FUNCTIONS
from dpreduce._bench.sweep_table import CLIFF

_MARKERS = "os^D"
_GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}


def draw(sections: list[Record]) -> bytes | None:
    """An SVG file, if there is anything to show."""
    panels = [
        (section, name, records)
        for section in sections
        for name, records in section["tables"].items()
        if name in _PANELS and records
    ]
    if not panels:
        return None
    heights = [
        1.2 + 0.24 * len(records) if _PANELS[name] in (_speeds, _leads) else 4
        for _, name, records in panels
    ]
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (section, name, records) in zip(grid.flat, panels, strict=True):
        _PANELS[name](axes, records, section)
        axes.set_title(f"{name}: {section['backend']} on {section['device']}", fontsize=10)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, frameon=False)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _speeds(axes: Any, records: list[Record], section: Record) -> None:
    labels = [record["label"] for record in records]
    speeds = [record["gigabytes_per_second"] for record in records]
    axes.barh(labels, [speed[OURS] for speed in speeds], color="lightsteelblue", label=OURS)
    for marker, peer in zip(_MARKERS, list(speeds[0])[1:], strict=False):
        axes.scatter([speed[peer] for speed in speeds], labels, 18, marker=marker, label=peer)
    axes.axvline(section["ceiling"]["gigabytes_per_second"], label="read ceiling", **_GUIDE)
    axes.set(xlabel="GB/s", ylim=(len(labels) - 0.4, -0.6))


def _leads(axes: Any, records: list[Record], section: Record) -> None:
    labels = [record["label"] for record in records]
    times = [dict(record["seconds"]) for record in records]
    ours = [seconds.pop(OURS) for seconds in times]
    leads = [min(theirs.values(), default=0) / own for theirs, own in zip(times, ours, strict=True)]
    axes.bar_label(axes.barh(labels, leads, color="lightsteelblue", label=OURS), fmt="%.2fx")
    axes.axvline(1, label="the best peer", **_GUIDE)
    axes.set(xlabel="speed over the best peer's", ylim=(len(labels) - 0.4, -0.6))


def _shares(axes: Any, records: list[Record], section: Record) -> None:
    for marker, function in zip(_MARKERS, FUNCTIONS, strict=True):
        shares = [line["share_of_ceiling"] for line in records if line["function"] == function]
        axes.scatter(range(len(shares)), shares, 8, marker=marker, label=function)
    groups = [line["group"] for line in records if line["function"] == FUNCTIONS[0]]
    starts = {group: groups.index(group) for group in groups}
    axes.set_xticks([start - 0.5 for start in starts.values()], list(starts), ha="left")
    axes.grid(axis="x")
    axes.axhline(CLIFF, label="half", **_GUIDE)
    axes.set(ylabel="share of the read ceiling", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _small(axes: Any, records: list[Record], section: Record) -> None:
    _, peer = records[0]["seconds"]
    for function in dict.fromkeys(line["function"] for line in records):
        lines = [line for line in records if line["function"] == function]
        leads = [line["seconds"][peer] / line["seconds"][OURS] for line in lines]
        axes.loglog([line["size"] for line in lines], leads, "o-", markersize=3, label=function)
    axes.axhline(1, label=peer, **_GUIDE)
    axes.set(xlabel="float32 elements", ylabel=f"speed over {peer}'s")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _threads(axes: Any, records: list[Record], section: Record) -> None:
    axes.set_prop_cycle(color=matplotlib.color_sequences["tab20"])
    for line in records:
        speeds = line["gigabytes_per_second"]
        axes.plot(list(map(int, speeds)), list(speeds.values()), ".-", label=line["label"])
    axes.set(xlabel="threads", ylabel="GB/s", xticks=list(map(int, speeds)), ylim=(0, None))


_PANELS: dict[str, Callable[[Any, list[Record], Record], None]] = {
    "rows": _speeds,
    "fused": _leads,
    "gemm": _leads,
    "halves": _leads,
    "general": _leads,
    "fuse": _leads,
    "programs": _leads,
    "sweep": _shares,
    "small": _small,
    "threads": _threads,
}
