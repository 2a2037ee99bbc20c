"""What both ways of moving a window share: finding a stretch, reading it, and writing its results.

A task is one quantile of one stretch of the axis. It starts a window early, and each of its steps
takes in one key. A place beyond the axis's ends has the last key, as NaN does.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from dpreduce._core.codes import is_float, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.routine import Writer, index
from dpreduce._plans.order.between import between
from dpreduce._plans.shared import keys

SOURCE, RANKS, CELLS, RESULT = range(4)  # the routine's arrays
RANK_BYTES = 16  # of an entry in the table of ranks
T = TypeVar("T")


class Sizes(NamedTuple, Generic[T]):
    """A routine's first parameters. The fields of each `TaskDim` follow."""

    tasks: T
    turns: T  # that a job takes, each with a task for every lane
    job_step: T  # this and the next count such batches of tasks
    turn_step: T
    job_bytes: T  # from one job's cells to the next one's
    cell_bytes: T  # from one cell of a job to the next
    length: T
    stretch: T
    window: T
    before: T
    min_count: T
    levels: T  # of merges in the sort of one window
    source_step: T
    result_step: T


class TaskDim(NamedTuple, Generic[T]):
    """One dimension of the tasks, with what a step along it adds."""

    size: T
    source: T
    result: T
    ranks: T
    start: T


class MovingRoutine(NamedTuple):
    slide: Callable[["Stretch"], None]
    element: str
    real: str
    skips_nan: bool
    lanes: int
    interleaves: bool  # the jobs' cells, so that a GPU's neighbouring items read one line
    aligned: bool  # the result

    def write(self, code: Writer, job: Expression) -> None:
        words, own, each = code.parameters(), len(Sizes._fields), len(TaskDim._fields)
        sizes = Sizes(*words[:own])
        dims = [TaskDim(*words[at : at + each]) for at in range(own, len(words), each)]
        with code.loop(sizes.turns) as turn:
            first = code.let((job * sizes.job_step + turn.index * sizes.turn_step) * self.lanes)
            with code.when(first < sizes.tasks):
                # A lane with no task repeats the last, and stores the same results.
                task = ex.at_most(first + code.lane_numbers(), sizes.tasks - 1)
                self.slide(Stretch(self, code, sizes, dims, job, task))


class Stretch:
    def __init__(
        self,
        routine: MovingRoutine,
        code: Writer,
        sizes: Sizes[Expression],
        dims: list[TaskDim[Expression]],
        job: Expression,
        task: Expression,
    ) -> None:
        self.routine, self.code, self.sizes = routine, code, sizes
        self.key = keys.key_code(routine.element)
        self.last_key = ex.constant(keys.last_key(self.key), self.key)
        self.steps = code.let(sizes.stretch + sizes.window - 1)
        packed = index(size_of(self.key) * routine.lanes)
        self.cell_bytes = sizes.cell_bytes if routine.interleaves else packed
        self._cells = code.let(job * sizes.job_bytes)
        places = [index(0)] * 4
        for size, *strides in dims:
            rest = code.let(ex.quotient(task, size))
            own, task = code.let(task - rest * size), rest
            places = [at + own * stride for at, stride in zip(places, strides, strict=True)]
        source, result, ranks, start = places
        # The last stretch overlaps its neighbour, and not the end.
        start = code.let(ex.at_most(start, sizes.length - sizes.stretch))
        self._source, self._ranks = code.let(source), code.let(ranks)
        self._first = code.let(start - sizes.before)
        self._result = code.let(result + start * sizes.result_step)

    def cell(self, number: Expression) -> Expression:
        """The offset of scratch that holds a key for each lane."""
        return self._cells + number * self.cell_bytes

    def key_at(self, step: Expression) -> Expression:
        position = self.code.let(self._first + step)
        is_inside = ex.bits(position) < ex.bits(self.sizes.length)
        offset = self._source + ex.select(is_inside, position, 0) * self.sizes.source_step
        key = self.code.of_element(offset, keys.key_of(self.routine.element))
        return self.code.let(ex.select(is_inside, key, self.last_key))

    def counted(
        self, numbers: Expression, step: Expression, new: Expression, old: Expression
    ) -> Expression:
        """How many numbers the window holds after this step. An integer may have the last key."""
        if not is_float(self.routine.element):
            return self.code.let(self._elements(step))
        enters, leaves = (ex.cast(ex.differ(x, self.last_key), self.key) for x in (new, old))
        return self.code.let(numbers + enters - leaves)

    def rank(self, numbers: Expression) -> tuple[Expression, Expression]:
        """The place of the key below the quantile, and the share of the way to the next."""
        code, sizes = self.code, self.sizes
        row = ex.at_least(numbers - ex.cast(sizes.min_count, self.key), 0)
        at = code.let(self._ranks + index(row) * RANK_BYTES)
        # The table starts at min_count, so its first rank may lie beyond fewer numbers.
        lower = ex.at_most(code.load(RANKS, at, self.key), ex.at_least(numbers - 1, 0))
        return code.let(lower), code.load(RANKS, at + RANK_BYTES // 2, self.routine.real)

    def has_result(self, step: Expression) -> Expression:
        return step >= self.sizes.window - 1

    def put(
        self,
        step: Expression,
        numbers: Expression,
        low: Expression,
        high: Expression,
        fraction: Expression,
    ) -> None:
        routine, sizes = self.routine, self.sizes
        low, high = (keys.element_of(x, routine.element) for x in (low, high))
        value = between(low, high, fraction)
        is_number = numbers >= ex.cast(sizes.min_count, self.key)
        if is_float(routine.element) and not routine.skips_nan:
            is_number &= ex.equal(numbers, self._elements(step))
        offset = self._result + self.code.let((step - sizes.window + 1) * sizes.result_step)
        self.code.store(RESULT, offset, ex.select(is_number, value, math.nan), routine.aligned)

    def _elements(self, step: Expression) -> Expression:
        """Of the axis that have been taken in, and have not left."""
        oldest = self._first + self.code.let(ex.at_least(step - self.sizes.window + 1, 0))
        end = ex.at_most(self._first + step + 1, self.sizes.length)
        return ex.cast(ex.at_least(end - ex.at_least(oldest, 0), 0), self.key)
