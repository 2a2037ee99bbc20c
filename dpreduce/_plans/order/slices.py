"""The order in which a selection walks its input."""

import math
from typing import NamedTuple

from dpreduce._core.layout import Description
from dpreduce._plans.shared import framed

FEWEST_ACROSS = 8  # slices that are worth vectors across them
SHORT_SLICE = 16  # vectors along a shorter one would be mostly empty


class Slices(NamedTuple):
    kept: list[int]  # as they lie in memory, the outermost first
    number: int
    length: int
    across: bool  # a vector or a sub-group should lie across them

    @classmethod
    def of(cls, array: Description, axes: tuple[int, ...]) -> "Slices":
        kept = framed.by_distance(array, [d for d in range(len(array.shape)) if d not in axes])
        count, length = (math.prod(array.shape[d] for d in own) for own in (kept, axes))
        apart, along = (
            min((framed.distance(array, d) for d in own), default=math.inf) for own in (kept, axes)
        )
        return cls(
            kept, count, length, count >= FEWEST_ACROSS and (apart < along or length < SHORT_SLICE)
        )

    def order(self, axes: list[int], across: bool) -> list[int]:
        return axes + self.kept if across else self.kept + axes
