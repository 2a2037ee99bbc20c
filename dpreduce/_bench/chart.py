"""Draws a report's tables, one panel each."""

import io
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dpreduce._bench.measure import OURS, Record, lead, rivals
from dpreduce._bench.sweep import FUNCTIONS

_MARKERS = "os^D"
_GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}
_BAR = "lightsteelblue"
_SWEEP_COLUMNS = 3
_TITLES = {
    "deferred": "Unchanged scripts",
    "rows": "Single reductions",
    "sweep": "Shapes, views and types",
    "small": "Small calls",
    "threads": "Threads",
}
# Draws the records into a part of the figure.
Panel = Callable[[Any, list[Record], Record], None]


def draw(sections: list[Record], file_type: str = "svg") -> bytes | None:
    """An image file, if there is anything to show."""
    panels = [
        (section, name, records)
        for section in sections
        for name, records in section["tables"].items()
        if name not in ("keywords", "recording", "start") and records
    ]
    if not panels:
        return None
    heights = [_inches(name, records) for _, name, records in panels]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS, "font.size": 8}):
        figure = Figure(figsize=(11, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(panels), squeeze=False, height_ratios=heights)
        for part, (section, name, records) in zip(parts.flat, panels, strict=True):
            _PANELS.get(name, _leads)(part, records, section)
            title = _TITLES.get(name, f"The table {name}")
            part.suptitle(f"{title}, on {section['device']} ({section['backend']})", fontsize=10)
        image = io.BytesIO()
        figure.savefig(image, format=file_type, metadata={"Date": None})
    return image.getvalue()


def _inches(name: str, records: list[Record]) -> float:
    if name == "sweep":
        return 1.4 + 0.17 * math.ceil(len(_sweep_lines(records)[0]) / _SWEEP_COLUMNS)
    return 4.5 if name == "small" else 1.2 + 0.26 * len(records)


def _with_rows(part: Any, records: list[Record], quantity: str) -> Any:
    axes = part.subplots()
    axes.set_yticks(range(len(records)), [record["label"] for record in records])
    axes.set(xlabel=quantity, ylim=(len(records) - 0.4, -0.6))
    return axes


def _finish(axes: Any) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.spines[["top", "right"]].set_visible(False)


def _speeds(part: Any, records: list[Record], section: Record) -> None:
    axes, rows = _with_rows(part, records, "GB/s"), range(len(records))
    speeds = [record["gigabytes_per_second"] for record in records]
    axes.barh(rows, [speed[OURS] for speed in speeds], color=_BAR, label=OURS)
    for marker, peer in zip(_MARKERS, list(speeds[0])[1:], strict=False):
        axes.scatter([speed[peer] for speed in speeds], rows, 18, marker=marker, label=peer)
    axes.axvline(section["ceiling"]["gigabytes_per_second"], label="read ceiling", **_GUIDE)
    _finish(axes)


def _leads(part: Any, records: list[Record], section: Record) -> None:
    peers = {name for record in records for name in rivals(record)}
    peer = peers.pop() if len(peers) == 1 else "the best peer"
    axes, leads = _with_rows(part, records, f"speed over {peer}'s"), list(map(lead, records))
    bars = axes.barh(range(len(records)), [x or 0 for x in leads], color=_BAR, label=OURS)
    axes.bar_label(bars, [f"{x:.2f}x" if x else "no peer" for x in leads], padding=2)
    axes.axvline(1, label=peer, **_GUIDE)
    _finish(axes)


def _sweep_lines(records: list[Record]) -> tuple[np.ndarray, np.ndarray]:
    """Their labels and percentages. Each group starts with a heading, whose figures are NaN."""
    width, labels, shares = len(FUNCTIONS), list[str](), list[float]()
    for group, members in itertools.groupby(records, operator.itemgetter("group")):
        own = list(members)
        labels += [group, *(line["label"].partition(" ")[2] for line in own[::width])]
        shares += [math.nan] * width + [100 * line["share_of_ceiling"] for line in own]
    return np.array(labels), np.reshape(shares, (-1, width))


def _shares(part: Any, records: list[Record], section: Record) -> None:
    """A line for each layout, so that a reader can look up their own."""
    width, (layouts, shares) = len(FUNCTIONS), _sweep_lines(records)
    blocks = np.array_split(np.arange(len(shares)), min(_SWEEP_COLUMNS, len(shares)))
    for axes, rows in zip(part.subplots(1, len(blocks), squeeze=False).flat, blocks, strict=True):
        axes.pcolormesh(shares[rows], cmap="RdYlBu", vmin=-10, vmax=170)
        for (row, column), share in np.ndenumerate(shares[rows]):
            text = "" if np.isnan(share) else f"{share:.0f}"
            axes.text(column + 0.5, row + 0.55, text, ha="center", va="center", size=7)
        axes.set_xticks(np.arange(width) + 0.5, FUNCTIONS, size=7)
        axes.set_yticks(np.arange(len(rows)) + 0.5, layouts[rows], size=7)
        for label in itertools.compress(axes.get_yticklabels(), np.isnan(shares[rows, 0])):
            label.set(weight="bold", size=8)
        axes.tick_params(length=0, labeltop=True)
        axes.set_ylim(len(rows), 0)
    part.supxlabel("bytes read and written each second, in percent of the read ceiling", size=8)


def _small(part: Any, records: list[Record], section: Record) -> None:
    axes, (_, peer) = part.subplots(), records[0]["seconds"]
    for marker, function in zip(
        _MARKERS, dict.fromkeys(x["function"] for x in records), strict=False
    ):
        lines = [line for line in records if line["function"] == function]
        axes.loglog(
            [x["size"] for x in lines],
            list(map(lead, lines)),
            marker + "-",
            label=function,
            markersize=4,
        )
    axes.axhline(1, label=peer, **_GUIDE)
    axes.set(xlabel="float32 elements", ylabel=f"speed over {peer}'s")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7), numticks=99))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="y", color="0.9")
    _finish(axes)


def _threads(part: Any, records: list[Record], section: Record) -> None:
    """Each row has its own line, and each count of threads its own mark."""
    axes, rows = _with_rows(part, records, "GB/s"), range(len(records))
    counts = list(records[0]["gigabytes_per_second"])
    speeds = np.array([list(line["gigabytes_per_second"].values()) for line in records])
    axes.hlines(rows, 0, speeds.max(1), color="0.85", zorder=0)
    for number, count in enumerate(counts):
        marker = _MARKERS[number % len(_MARKERS)]
        axes.scatter(speeds[:, number], rows, 24, marker=marker, label=f"threads: {count}")
    axes.set_xlim(0)
    _finish(axes)


_PANELS: dict[str, Panel] = {
    "rows": _speeds,
    "sweep": _shares,
    "small": _small,
    "threads": _threads,
}
