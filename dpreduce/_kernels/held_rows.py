"""What the items of a GPU's map keep in registers from one phase of a row to the next."""

import itertools
from collections.abc import Sequence

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.words import word_count
from dpreduce._kernels.loader import Loader
from dpreduce._kernels.structs import MAP_BATCH, MOST_HELD_VALUES

# By the size of a sub-group: an item's samples, and the words that it has room to keep of each.
_ROOM = {32: (16, 3), 16: (MAP_BATCH, 1)}


def roots_of(loader: Loader) -> list[list[Expression]]:
    """Of each phase, and last of the stores."""
    return [*([x.sample] for x in loader.phases), list(itertools.chain(*loader.stores))]


def kept_values(roots: Sequence[Sequence[Expression]]) -> dict[Expression, range]:
    """The values of single elements that a later phase needs again, each with the phases from the
    one that makes it to the last that takes it."""
    made: dict[Expression, int] = {}
    kept: dict[Expression, range] = {}
    for phase, own in enumerate(roots):
        taken = (x for x in ex.leaves_of(own, made) if x in made)
        kept |= {x: range(made[x], phase + 1) for x in taken}
        for x in ex.in_order(own):
            if x.operation == "element" or any(operand in made for operand in x.operands):
                made.setdefault(x, phase)
    return kept


def held_samples(loader: Loader, sub_group_size: int) -> int:
    """Of one item, or zero if their values would not fit its registers."""
    kept, (samples, room) = kept_values(roots_of(loader)), _ROOM[sub_group_size]
    between = (
        word_count(x.code for x, phases in kept.items() if phase in phases[1:])
        for phase in range(len(loader.phases) + 1)
    )
    return samples if len(kept) <= MOST_HELD_VALUES and max(between) <= room else 0
