"""How a GPU's items read: in which direction, how wide, and for how many results each."""

import math
from typing import NamedTuple

from dpreduce._core.devices import Device
from dpreduce._core.layout import Layout, longest_first
from dpreduce._core.plan import Task, ceil_div, power_above
from dpreduce._plans.reduce.planner.facts import is_costly, is_indexed, most_columns, widest_line

LINE_BYTES, WORD_BYTES = 16, 4
READS_IN_FLIGHT = 4
NARROW_BYTES, SHORT_COLUMN = 96, 2048  # measured on an H100
NARROW_TILE_LINES = 4  # measured on an H200
FEWEST_UNALIGNED_ROWS = 256  # unmeasured; it gives each item of the least team a few batches


class Reading(NamedTuple):
    """How items read, which does not depend on how many share a result."""

    lines: str
    layout: Layout
    dense: bool
    columns: int  # results that one item holds
    column_spacing: int  # how far apart they are
    reads: int  # loads along one run
    why: str
    tile_lines: int = 1  # the most lines of results side by side in a work-group
    least_team: int = 1

    @property
    def lines_per_row(self) -> int:
        blocks, rest = divmod(self.layout.kept[0].size, self.columns * self.column_spacing)
        return blocks * self.column_spacing + min(rest, self.column_spacing)

    @property
    def line_count(self) -> int:
        return self.lines_per_row * math.prod(dim.size for dim in self.layout.kept[1:])


def choose_reading(task: Task, device: Device, forced: str | None) -> Reading:
    layout, size = task.layout, task.item_size
    # Walking a very short dimension leaves an item with one read in flight.
    shortest = READS_IN_FLIGHT * (2 if layout.kept_is_closer else LINE_BYTES // size)
    if layout.reduced[0].size < shortest:
        layout = layout._replace(reduced=longest_first(layout.reduced))

    if forced:
        lines, why = forced, "the direction is forced"
    elif layout.kept_is_closer and _reads_columns_singly(task):
        lines, why = "parallel", "the matrices are narrow, so each column is read on its own"
    elif layout.kept_is_closer:
        lines, why = "perpendicular", "neighbouring elements belong to different results"
    elif layout.results > 1 and layout.length < 2 * READS_IN_FLIGHT:
        lines, why = "perpendicular", "rows are short, so an item takes several"
    else:
        lines, why = "parallel", "the reduced axis is the closest in memory"

    kept, reduced = layout.kept[0], layout.reduced[0]
    if lines == "parallel":
        dense = reduced.stride == size
        reads = ceil_div(reduced.size * size, LINE_BYTES) if dense else reduced.size
        return Reading(lines, layout, dense, 1, 1, reads, why)

    widest = widest_line(task)
    columns = most_columns(task, device)
    offsets = [dim.stride for dim in layout.kept[1:] + layout.reduced if dim.size > 1]
    offsets += [task.misalignment, kept.size * size]
    aligned = all(offset % (columns * size) == 0 for offset in offsets)
    dense = kept.stride == size and aligned
    in_words = not dense and _cuts_bytes_from_words(task, layout)
    spacing = (
        1
        if dense or in_words
        else min(power_above(ceil_div(kept.size, columns)), device.kernels.sub_group_size)
    )
    # Items with fewer columns make up for it in number, so a work-group reads as much of each row.
    tile_lines = device.gpu.tile_lines * widest // columns
    # An item absorbs all its columns, also those that the last block of a narrow row lacks.
    is_wasteful = 4 * kept.size < 3 * ceil_div(kept.size, columns * spacing) * columns * spacing
    if spacing > NARROW_TILE_LINES and is_wasteful and (is_costly(task) or is_indexed(task)):
        spacing, tile_lines = 1, NARROW_TILE_LINES
    least_team = WORD_BYTES if in_words else 1
    return Reading(
        lines, layout, dense, columns, spacing, reduced.size, why, tile_lines, least_team
    )


def _cuts_bytes_from_words(task: Task, layout: Layout) -> bool:
    """As item.hpp can, if all of an item's rows start at the same place in a word."""
    down = layout.reduced[0]
    adjacent = task.item_size == 1 and layout.kept[0].stride == 1 and not task.loaded
    return adjacent and down.stride > 0 and down.size >= FEWEST_UNALIGNED_ROWS


def _reads_columns_singly(task: Task) -> bool:
    """Holding several columns wastes an item's states if there are only two, and its time in
    merging them if they are short. Neighbouring teams then share their sectors in the cache."""
    layout = task.layout
    width = layout.kept[0].size
    if task.reused or task.item_size < 4 or width * task.item_size > NARROW_BYTES:
        return False
    many_short = layout.length <= SHORT_COLUMN and layout.results >= 64 * width
    return layout.length >= 64 and (width < widest_line(task) - 1 or many_short)
