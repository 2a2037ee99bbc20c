"""A short window: each lane keeps its keys sorted, and a step replaces one without any branch.

A step touches the whole window, but a CPU does that for all its lanes at once.
"""

from dpreduce._core.codes import size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.routine import index
from dpreduce._plans.order.moving.stretches import CELLS, Stretch

WHY = "each lane keeps its window sorted, and replaces one element at each step"


def cells(window: int) -> int:
    """The sorted keys, a last key after them, and a ring of the keys in their own order."""
    return 2 * window + 1


def slide(stretch: Stretch) -> None:
    code, window, key, cell = stretch.code, stretch.sizes.window, stretch.key, stretch.cell
    with code.loop(window * 2 + 1) as each:
        code.store_lanes(CELLS, cell(each.index), stretch.last_key)
    with code.loop(stretch.steps, code.spread(ex.constant(0, key)), index(0)) as step:
        numbers, oldest = step.carried
        new, in_ring = stretch.key_at(step.index), code.let(cell(window + 1 + oldest))
        old = code.load_lanes(CELLS, in_ring, key)
        code.store_lanes(CELLS, in_ring, new)
        first = code.load_lanes(CELLS, cell(index(0)), key)
        with code.loop(window, first, code.spread(~stretch.last_key)) as slot:
            # `kept` runs through the keys without the old one, and the new one slips in among them.
            own, kept_before = slot.carried
            following = code.load_lanes(CELLS, cell(slot.index + 1), key)
            kept = code.let(ex.select(own < old, own, following))
            merged = ex.at_least(ex.at_most(kept, new), kept_before)
            code.store_lanes(CELLS, cell(slot.index), merged)
            slot.carried = following, kept
        numbers = stretch.counted(numbers, step.index, new, old)
        with code.when(stretch.has_result(step.index)):
            lower, fraction = stretch.rank(numbers)
            at = code.let(cell(index(lower)) + code.lane_numbers() * size_of(key))
            low, high = (code.load(CELLS, x, key) for x in (at, at + stretch.cell_bytes))
            stretch.put(step.index, numbers, low, high, fraction)
        step.carried = numbers, ex.select(oldest + 1 < window, oldest + 1, 0)
