"""When a CPU's generated operator reads the loader's arrays itself.

A compiled operator takes turns with its loader, so the memory idles while it works. A generated
one can *stream*: it absorbs each vector as it is loaded. Short rows it can *sweep*: it streams a
few dozen of them, and then merges the lanes of all those together.
"""

import math

from dpreduce._core.codes import is_float, size_of
from dpreduce._core.devices import CpuThresholds
from dpreduce._core.layout import Dim, contiguous_strides
from dpreduce._kernels.loader import VECTOR_BYTES, Source
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.shared.computed import POSITIONS, Computed

# All were measured on a Zen 3. In the cache, compiled operators are as quick along long lines.
STREAMED = ("sum", "max", "min", "variance")
LEAST_STREAMED_BYTES, SHORTEST_STREAMED_LINE = 16 << 20, 512
LEAST_SWEPT, FEWEST_SWEPT_ROWS = 1 << 18, 64
SWEPT_LENGTHS = range(VECTOR_BYTES // 4, 2048)  # the shortest fills a vector
SHORTEST_HEAVY_SWEEP = 192  # each row costs a merge, which shorter ones save by being transposed
LEAST_LOOKAHEADS_IN_LINE = 8  # for the share that is prefetched in vain to be small


def is_quicker_generated(typed: Typed, computed: Computed, axes: frozenset[int]) -> bool:
    size = size_of(typed.value)
    widest = max((x.dtype.itemsize for x in computed.arrays if x.dtype != POSITIONS), default=0)
    if typed.operator not in STREAMED or not is_float(typed.value) or size > widest:
        return False
    if math.prod(computed.shape) * size >= LEAST_STREAMED_BYTES:
        line, is_reduced, _ = _even_line(computed, axes)
        if not is_reduced or line >= SWEPT_LENGTHS.stop:
            return line >= SHORTEST_STREAMED_LINE
    return can_sweep(computed, axes, is_light=typed.operator != "variance")


def can_sweep(computed: Computed, axes: frozenset[int], *, is_light: bool) -> bool:
    """A light operator has a small state, which is quick to merge."""
    length, size = math.prod(computed.shape[d] for d in axes), math.prod(computed.shape)
    if length not in SWEPT_LENGTHS or size < max(LEAST_SWEPT, FEWEST_SWEPT_ROWS * length):
        return False
    if length < SHORTEST_HEAVY_SWEEP and not is_light:
        return False
    line, is_reduced, dims = _even_line(computed, axes)
    along = zip(dims[0].strides, computed.arrays, strict=True)
    # An array that lies across the rows would be gathered.
    is_dense = all(abs(stride) <= x.dtype.itemsize or x.dtype == POSITIONS for stride, x in along)
    return is_reduced and line == length and len(dims) <= 2 and is_dense


def lookahead(source: Source, limits: CpuThresholds) -> int:
    """The bytes to prefetch along the lines. A processor that prefers several streams does
    better with its own prefetcher, and where lines have gaps, ours would fetch those too."""
    line, *outer = source.dims
    has_gaps = outer and any(
        outer[0].strides[k] not in (0, line.size * line.strides[k])
        and line.size * abs(line.strides[k]) < LEAST_LOOKAHEADS_IN_LINE * limits.lookahead_bytes
        for k in source.in_memory
        if line.strides[k]
    )
    return 0 if has_gaps or limits.streams > 1 else limits.lookahead_bytes


def _even_line(computed: Computed, axes: frozenset[int]) -> tuple[int, bool, tuple[Dim, ...]]:
    """The length of the lines that the kernel walks, whether they are reduced, and the dimensions
    of the arrays. The length is zero unless each array's addresses are evenly spaced there."""
    kept = [n for d, n in enumerate(computed.shape) if d not in axes]
    layout, source = computed.walked(axes, contiguous_strides(kept, 1), 1, indexed=False)
    is_reduced, dims = not layout.kept_is_closer, source.dims
    line = layout.reduced[0] if is_reduced else layout.kept[0]
    is_even = len(dims) == 1 or (line.size == dims[0].size and (len(dims) == 2 or is_reduced))
    is_even &= line.stride == 1 and not (computed.stores or computed.seams)
    return line.size * is_even, is_reduced, dims
