"""What a loader is generated from, and the words that it is given with each layout.

Sizes, strides and parameters are words, so a new size compiles nothing. Only how each array steps
along a line, and the number of dimensions, are part of the loader.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dpreduce._core.codes import is_float, part_of, size_of
from dpreduce._core.layout import Dim
from dpreduce._kernels import structs
from dpreduce._kernels.expression import Expression, in_order
from dpreduce._kernels.structs import FRAME_BUFFERS, MAP_BATCH, MAP_UNIT, MOST_ARRAYS

if TYPE_CHECKING:
    from dpreduce._kernels.generated.monoid import Generated
    from dpreduce._kernels.routine import Routine

LINE_BYTES, VECTOR_BYTES = 16, 64  # of a GPU's load, and of a CPU's
SPIRV_LANES = 16
SHORT_RUN, LONG_RUN = 128, 1024
CACHE_LINE_BYTES = 128  # of a GPU
# Intel's GPU compiler refuses a kernel whose arguments, pointers included, take more bytes.
MOST_ARGUMENT_BYTES = 2048
MOST_ARGUMENT_WORDS = 96  # of a loader's own
DENSE, REVERSED, BROADCAST, STRIDED = "dense", "reversed", "broadcast", "strided"
REPEATED = "repeated"  # the same elements in every line
# The code of an array that is never loaded: its elements are their own offsets, as int64. Its size
# is one, so that it is dense if it counts in ones, and never makes a vector narrower.
POSITION = "p1"


class Input(NamedTuple):
    code: str
    swapped: bool
    misalignment: int  # where the kernel starts in it, modulo 16
    start: int = 0  # the first element of an array of positions


class Seam(NamedTuple):
    """Moves an array's elements by `jump` bytes wherever an array of positions is at least
    `threshold`. The first two are numbers of arrays, and the last two of scalars."""

    array: int
    positions: int
    threshold: int
    jump: int


class Access(NamedTuple):
    """How a loader reads one array."""

    code: str
    swapped: bool
    step: str  # from one sample of a line to the next
    aligned: bool = False  # each part of an element; only a GPU cares
    whole_lines: bool = False  # a GPU's line is aligned, and takes one load
    reused: bool = False  # by the next line, so a CPU need not prefetch it
    down: str = STRIDED  # from one line to the next, where a GPU's lie across results
    whole_blocks: bool = False  # a block's rows are neighbours and aligned, and take one load


# For each of the last arrays, the parts of the element that is written at each position.
Stores = tuple[tuple[Expression, ...], ...]


class Phase(NamedTuple):
    """A sum or a maximum over each row, which a GPU's map makes before it stores."""

    sums: bool
    sample: Expression


class Frame(NamedTuple):
    """What the entry point of a framed kernel depends on."""

    variant: int
    work_bytes: int


class Tile(NamedTuple):
    """What a GPU's product is linked for, beside its epilogue."""

    differences: bool  # it adds (a - b)² in place of a b
    steps: int  # of a stage, which are fewer if the whole depth is less
    slots: int = 0  # that each item has of a row's least keys
    most_columns: int = 1 << 30  # a narrow product's bound drops the sums that lie beyond it


class Loader(NamedTuple):
    parts: tuple[Expression, ...]  # of a sample. A map has none
    arrays: tuple[Access, ...]
    rank: int
    parameters: int
    width: int = 1  # samples in a GPU's line
    columns: int = 0  # that an item holds, if its lines lie across results
    in_blocks: bool = False  # such an item takes neighbouring rows, as all arrays stay in the cache
    aligns_stores: bool = False  # a run's head ends where the last array starts a cache line
    short_lines: bool = False  # a CPU's vector holds several, and a step also says how they follow
    table_start: int = 0  # in words
    stores: Stores = ()
    scalars: int = 0  # words that come with each call
    phases: tuple[Phase, ...] = ()
    held: int = 0  # the samples of a row that an item keeps from phase to phase, if it has no more
    seeks_each_line: bool = False  # in a GPU's map, whose rows are then all one
    straddles: bool = False  # such a line may go on in the next row
    has_inverses: bool = False  # the last words divide by each size
    frame: Frame | None = None
    seams: tuple[Seam, ...] = ()
    in_place: bool = False  # a CPU's map may store to the elements that it reads
    operator: "Generated | None" = None
    routine: "Routine | None" = None  # a map runs it for each position, in place of any stores
    tile: Tile | None = None  # the first array is then a product, which the kernel hands over

    @property
    def unit(self) -> int:
        return _unit(self.parts)

    @property
    def has_body(self) -> bool:
        """Otherwise there are only an operator's steps."""
        return bool(self.parts or self.stores or self.routine)

    @property
    def reads(self) -> int:
        """The arrays that are read. Those that are stored to follow them."""
        return len(self.arrays) - len(self.stores)

    @property
    def lanes(self) -> int:
        """Of a CPU's vectors, at most."""
        computed = in_order(itertools.chain(self.parts, *self.stores))
        codes = [*(part_of(x.code) for x in self.arrays), *(x.code for x in self.parts)]
        codes += {x.code for x in computed if is_float(x.code)}
        return VECTOR_BYTES // max(map(size_of, codes))

    def seams_of(self, array: int) -> list[Seam]:
        return [seam for seam in self.seams if seam.array == array]

    def line_stride(self, array: int) -> int:
        """This and the next five give the number of a word."""
        return self.parameters + array

    def run_stride(self, array: int) -> int:
        return self.line_stride(len(self.arrays) + array)

    def size(self, dim: int) -> int:
        return self.run_stride(len(self.arrays)) + dim * (1 + len(self.arrays))

    def stride(self, dim: int, array: int) -> int:
        return self.size(dim) + 1 + array

    def start(self, array: int) -> int:
        return self.size(self.rank) + sum(x.code == POSITION for x in self.arrays[:array])

    def inverse(self, dim: int) -> int:
        return self.start(len(self.arrays)) + 2 * dim

    @property
    def word_count(self) -> int:
        return self.inverse(self.rank - 1 if self.has_inverses else 0)

    def work_bytes(self, *, on_cpu: bool) -> int:
        """The size of the struct that describes a pass to the kernel."""
        if self.frame:
            return self.frame.work_bytes
        reduction = structs.SIMD_WORK if on_cpu else structs.GPU_WORK
        return (reduction if self.parts else structs.MAP_WORK).size

    def argument_words(self, *, on_cpu: bool) -> int:
        """How many words a device's kernel takes as an argument. The rest are in its table."""
        buffers = FRAME_BUFFERS * bool(self.frame) + len(self.arrays) + 1
        # Each buffer has a pointer and a shift, and the workspace has three more pointers.
        taken = 8 * (2 * buffers + 3 + self.scalars) + self.work_bytes(on_cpu=on_cpu)
        return min(self.word_count, MOST_ARGUMENT_WORDS, (MOST_ARGUMENT_BYTES - taken) // 8)


class Source(NamedTuple):
    """The array that a loader stands for. Its positions count through `dims`, inner first."""

    parts: tuple[Expression, ...]
    parameters: tuple[int, ...]  # as bits
    inputs: tuple[Input, ...]
    dims: tuple[Dim, ...]
    stores: Stores = ()
    scalars: int = 0
    seams: tuple[Seam, ...] = ()
    operator: "Generated | None" = None
    in_place: bool = False

    @property
    def in_memory(self) -> list[int]:
        """The numbers of the inputs that are not positions."""
        return [k for k, x in enumerate(self.inputs) if x.code != POSITION]

    def seamless(self, arrays: Iterable[int]) -> list[int]:
        """Those of these inputs whose alignment is known beyond an element's."""
        return [k for k in arrays if all(seam.array != k for seam in self.seams)]

    def strides_along(self, dim: Dim) -> tuple[int, ...]:
        """In each input, for a dimension of the layout that the kernel walks."""
        position, found = dim.stride // _unit(self.parts), [0] * len(self.inputs)
        for own in self.dims:
            position, index = divmod(position, own.size)
            found = [so_far + index * x for so_far, x in zip(found, own.strides, strict=True)]
        return tuple(found)


def _unit(parts: Sequence[Expression]) -> int:
    """Bytes from one position to the next."""
    return size_of(parts[0].code) if parts else MAP_UNIT


def require_few_arrays(count: int) -> None:
    if count > MOST_ARRAYS:
        raise ValueError(f"one kernel reads at most {MOST_ARRAYS} arrays, not {count}")


def for_cpu(source: Source) -> tuple[Loader, tuple[int, ...]]:
    """Its lines always run along memory."""
    line = source.dims[0].strides
    arrays = [
        Access(x.code, x.swapped, _step(x, line[k]), reused=is_reused(source.dims[:2], k))
        for k, x in enumerate(source.inputs)
    ]
    loader, words = _with_words(source, arrays, line, line)
    size = source.dims[0].size
    if loader.rank == 1 or size >= min(loader.lanes, SPIRV_LANES):
        return loader, words
    pitches = source.dims[1].strides
    cut_in_every_line = {x.array for x in source.seams if not pitches[x.positions]}
    for k, (array, pitch) in enumerate(zip(arrays, pitches, strict=True)):
        if array.step != DENSE or pitch != size * line[k] or k in cut_in_every_line:
            arrays[k] = array._replace(step=STRIDED if pitch else REPEATED)
    return loader._replace(arrays=tuple(arrays), short_lines=True), words


def for_gpu(
    source: Source, run: Dim, across: Dim | None, columns: int, *, is_dense: bool = True
) -> tuple[Loader, tuple[int, ...]]:
    """An item walks the `run`. Its lines lie along that too, or across so many `columns`, which
    are neighbours if it `is_dense`."""
    line, inputs = source.strides_along(across or run), source.inputs
    steps = [_step(x, stride) for x, stride in zip(inputs, line, strict=True)]
    # Every distance that can lie between two lines of an array, and its start.
    offsets = [
        (x.misalignment, *(dim.strides[k] for dim in source.dims)) for k, x in enumerate(inputs)
    ]
    sizes = [size_of(x.code) for x in inputs]
    real = source.in_memory
    dense = [k for k in real if steps[k] == DENSE and not math.gcd(*offsets[k]) % sizes[k]]
    stored = range(len(inputs) - len(source.stores), len(inputs))
    width, whole = columns if is_dense else 1, []
    if across and width > 1:
        between = [math.gcd(offsets[k][0], *offsets[k][2:]) for k in range(len(inputs))]
        whole = source.seamless(
            k for k in dense if not between[k] % min(columns * sizes[k], LINE_BYTES)
        )
    elif not across and dense and {steps[k] for k in real} <= {DENSE, BROADCAST}:
        # A run's head brings the widest array to a line's start, and all that keep step with it.
        leader = max(source.seamless(dense) or dense, key=sizes.__getitem__)
        width = LINE_BYTES // sizes[leader]
        # Short runs of narrow elements would be mostly heads and tails, unless lines are narrower.
        fitting = math.gcd(*offsets[leader][:1], *offsets[leader][2:], run.size * sizes[leader])
        if run.size < SHORT_RUN and fitting % LINE_BYTES and fitting % (2 * sizes[leader]) == 0:
            width = (fitting & -fitting) // sizes[leader]
        phases = {k: [offset // sizes[k] % width for offset in offsets[k]] for k in dense}
        whole = source.seamless(k for k in dense if phases[k] == phases[leader])
        # An array without whole lines is not coalesced. The cache hides that only for a few loads.
        if 2 * len(whole) < len(dense) or any(k not in whole for k in stored):
            width, whole = 1, []
    arrays, down = _accesses(source, line, whole), source.strides_along(run)
    if across:
        arrays = [x._replace(down=_step(inputs[k], down[k])) for k, x in enumerate(arrays)]
    in_blocks = bool(across) and all(is_reused(source.dims, k) for k in real)
    for k in source.seamless(real) if in_blocks else ():
        is_column = (arrays[k].step, arrays[k].down) == (BROADCAST, DENSE)
        # Every run starts at a line if the run's own stride is the only distance that is no line's.
        uneven = [x for x in offsets[k] if x % LINE_BYTES]
        arrays[k] = arrays[k]._replace(whole_blocks=is_column and uneven == [sizes[k]])
    loader, words = _with_words(source, arrays, line, down)
    columns = columns if across else 0
    # A store that covers part of a sector costs the cache as much as a whole one.
    if source.stores and not (across or whole) and steps[-1] == DENSE and run.size >= LONG_RUN:
        loader = loader._replace(aligns_stores=True)
    return loader._replace(width=width, columns=columns, in_blocks=in_blocks), words


def for_gpu_map(source: Source, length: int) -> tuple[Loader, tuple[int, ...]]:
    """No line may reach from one run of this length into the next."""
    line, sizes = source.dims[0].strides, [size_of(x.code) for x in source.inputs]
    moving = [k for k in source.in_memory if line[k]]
    width = min(LINE_BYTES // max([1, *(sizes[k] for k in moving)]), MAP_BATCH)
    whole = [
        k
        for k in source.seamless(moving)
        if line[k] == sizes[k]
        and not math.gcd(source.inputs[k].misalignment, *(x.strides[k] for x in source.dims[1:]))
        % (width * sizes[k])
    ]
    has_runs = length < math.prod(dim.size for dim in source.dims)
    if 2 * len(whole) <= len(moving) or (has_runs and length % width):
        width, whole = 1, []
    loader, words = _with_words(source, _accesses(source, line, whole), line, line)
    return loader._replace(width=width), words


def for_gpu_flat_map(source: Source) -> tuple[Loader, tuple[int, ...]]:
    """Its rows are short, so each line finds its own place."""
    own, words = for_gpu_map(source, source.dims[0].size)
    sizes = [size_of(x.code) for x in source.inputs]
    large = [k for k in source.in_memory if not is_reused(source.dims, k)]
    width = min(LINE_BYTES // max([1, *(sizes[k] for k in large)]), MAP_BATCH)
    counts = list(itertools.accumulate((x.size for x in source.dims), int.__mul__, initial=1))
    packed = [
        k
        for k in source.seamless(large)
        if all(x.strides[k] == n * sizes[k] for x, n in zip(source.dims, counts, strict=False))
        and not source.inputs[k].misalignment % (width * sizes[k])
    ]
    if own.width == 1 and width > 1 and 2 * len(packed) > len(large):
        arrays = tuple(x._replace(whole_lines=k in packed) for k, x in enumerate(own.arrays))
        own = own._replace(arrays=arrays, width=width, straddles=True)
    return own._replace(seeks_each_line=True), words


def with_inverses(loader: Loader, words: tuple[int, ...]) -> tuple[Loader, tuple[int, ...]]:
    """Adds a factor and a shift for each size that positions are divided by. The upper half of
    twice a position times the factor, so shifted, is the exact quotient."""
    for size in [max(words[loader.size(dim)], 1) for dim in range(loader.rank - 1)]:
        shift = (size - 1).bit_length()
        words += -(-(1 << 63 + shift) // size), shift
    return loader._replace(has_inverses=True), words


def for_gpu_samples(source: Source) -> tuple[Loader, tuple[int, ...]]:
    """Each sample is found by its position."""
    line = source.dims[0].strides
    return _with_words(source, _accesses(source, line, ()), line, line)


def for_gpu_tiles(
    source: Source, columns: int, width: int, tile: Tile
) -> tuple[Loader, tuple[int, ...]]:
    """Its positions go along a product's rows. An item's lines start at multiples of `width`."""
    line = source.dims[0].strides
    down = source.strides_along(Dim(1, columns * _unit(source.parts), 0))

    def has_whole_lines(k: int) -> bool:
        size, others = size_of(source.inputs[k].code), (x.strides[k] for x in source.dims[1:])
        starts = math.gcd(source.inputs[k].misalignment, down[k], *others)
        return line[k] == size and not starts % min(width * size, LINE_BYTES)

    accesses = _accesses(source, line, list(filter(has_whole_lines, source.in_memory)))
    arrays = [x._replace(down=_step(source.inputs[k], down[k])) for k, x in enumerate(accesses)]
    loader, words = _with_words(source, arrays, line, down)
    return loader._replace(width=width, tile=tile), words


def _accesses(source: Source, line: Sequence[int], whole: Sequence[int]) -> list[Access]:
    found = []
    for k, x in enumerate(source.inputs):
        offsets = math.gcd(x.misalignment, *(dim.strides[k] for dim in source.dims))
        aligned = not offsets % size_of(part_of(x.code))
        found.append(Access(x.code, x.swapped, _step(x, line[k]), aligned, k in whole))
    return found


def is_reused(dims: Sequence[Dim], array: int) -> bool:
    return any(dim.size > 1 and not dim.strides[array] for dim in dims)


def _step(array: Input, stride: int) -> str:
    size = size_of(array.code)
    return {size: DENSE, -size: REVERSED, 0: BROADCAST}.get(stride, STRIDED)


def _with_words(
    source: Source, arrays: Sequence[Access], line: Sequence[int], run: Sequence[int]
) -> tuple[Loader, tuple[int, ...]]:
    loader = Loader(source.parts, tuple(arrays), len(source.dims), len(source.parameters))
    loader = loader._replace(stores=source.stores, scalars=source.scalars, seams=source.seams)
    loader = loader._replace(operator=source.operator, in_place=source.in_place)
    dims = (word for dim in source.dims for word in (dim.size, *dim.strides))
    starts = (x.start for x in source.inputs if x.code == POSITION)
    return loader, (*source.parameters, *line, *run, *dims, *starts)
