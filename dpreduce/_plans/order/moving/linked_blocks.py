"""A long window: the end of one sorted block, and the start of the next.

Each block is as long as the window, and is a linked list in the order of its keys. A step unlinks a
key from the old block and links one into the new. A cursor in each list marks where the keys below
the quantile end, and seldom moves more than one node. So only the sort's time grows with the
window. The method is that of Suomela, "Median filtering is equivalent to sorting" (2014).
"""

import itertools
from collections.abc import Sequence

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Operand
from dpreduce._kernels.routine import index
from dpreduce._plans.order.moving.stretches import CELLS, Stretch

WHY = "each window is the end of one sorted block and the start of the next, as linked lists"
PLANES = 4  # of a block
FIRST_RUN = 8  # keys at most, which are sorted without merging
HEAD = 0  # the node before a list's first. The keys' nodes count from 1, and the tail follows them


def cells(window: int) -> int:
    """Two blocks, and a spare plane for the sort."""
    return (2 * PLANES + 1) * (window + 2)


def levels(window: int) -> int:
    """Of merges. There is at least one, as a long window exceeds FIRST_RUN."""
    return ((window - 1) // FIRST_RUN).bit_length()


class _Plane:
    """A cell for each node."""

    def __init__(self, stretch: Stretch, start: Expression) -> None:
        self._stretch, self.start = stretch, stretch.code.let(start)

    @classmethod
    def numbered(cls, stretch: Stretch, number: Operand) -> "_Plane":
        return cls(stretch, stretch.cell(index(number) * (stretch.sizes.window + 2)))

    def __getitem__(self, node: Operand) -> Expression:
        return self._stretch.code.load(CELLS, self._offset(node), self._stretch.key)

    def __setitem__(self, node: Operand, x: Operand) -> None:
        own = x if isinstance(x, Expression) else index(x)
        self._stretch.code.store(CELLS, self._offset(node), ex.cast(own, self._stretch.key))

    def node(self, node: Operand) -> Expression:
        return index(self[node])

    def _offset(self, node: Operand) -> Expression:
        return self.start + index(node) * self._stretch.cell_bytes


class _Block:
    def __init__(self, stretch: Stretch, side: Expression) -> None:
        self.stretch, self.tail = stretch, stretch.code.let(stretch.sizes.window + 1)
        # `nodes` has each element's node, in the order of the axis.
        self.keys, self.next, self.previous, self.nodes = (
            _Plane.numbered(stretch, side * PLANES + k) for k in range(PLANES)
        )

    def clear(self) -> None:
        self.keys[HEAD], self.keys[self.tail] = ~self.stretch.last_key, self.stretch.last_key
        self.next[HEAD] = self.next[self.tail] = self.tail
        self.previous[HEAD] = self.previous[self.tail] = HEAD

    def load(self, first_step: Expression) -> None:
        """The list ends up empty, but each node remembers where it belongs when its turn comes."""
        code, window = self.stretch.code, self.stretch.sizes.window
        self._sort(first_step)
        with code.loop(window) as each:
            node = each.index + 1
            self.nodes[self.next.node(node)] = node
            self.next[node], self.previous[node] = node + 1, node - 1
        self.next[HEAD], self.previous[self.tail] = 1, window
        with code.loop(window) as each:
            self.unlink(self.nodes.node(window - 1 - each.index))

    def unlink(self, node: Expression) -> Expression:
        """Gives the node after it."""
        before, after = self.previous.node(node), self.next.node(node)
        self.next[before], self.previous[after] = after, before
        return after

    def link(self, node: Expression) -> None:
        before, after = self.previous.node(node), self.next.node(node)
        self.next[before] = self.previous[after] = node

    def _sort(self, first_step: Expression) -> None:
        """A merge sort, which leaves each key's place in the block in the plane `next`."""
        stretch, code, sizes = self.stretch, self.stretch.code, self.stretch.sizes
        home, away = (self.keys, self.next), (_Plane.numbered(stretch, 2 * PLANES), self.previous)

        def planes(levels_left: Expression) -> list[_Plane]:
            is_home = ex.equal(levels_left & 1, 0)
            pairs = zip(home, away, strict=True)
            return [_Plane(stretch, ex.select(is_home, a.start, b.start)) for a, b in pairs]

        keys, places = planes(sizes.levels)
        with code.loop(index(1) << sizes.levels) as run:
            start, end = (code.let((run.index + k) * sizes.window >> sizes.levels) for k in (0, 1))
            _first_run(stretch, keys, places, first_step, start, end)
        self.keys[HEAD] = ~stretch.last_key
        with code.loop(sizes.levels) as level:
            left = code.let(sizes.levels - level.index)
            source, target = planes(left), planes(left - 1)
            with code.loop(index(1) << left - 1) as pair:
                # Cut like this, the lengths of two runs differ by at most one.
                cuts = [
                    code.let(((pair.index * 2 + k) * sizes.window >> left) + 1) for k in range(3)
                ]
                _merge(stretch, source, target, *cuts)


def _first_run(
    stretch: Stretch, keys: _Plane, places: _Plane, first_step: Expression, *ends: Expression
) -> None:
    """Each key's place is the count of those before it. What lies beyond the run goes to HEAD."""
    code, (start, end) = stretch.code, ends
    inside = [start + k < end for k in range(FIRST_RUN)]
    own = [
        code.let(ex.select(inside[k], stretch.key_at(first_step + start + k), stretch.last_key))
        for k in range(FIRST_RUN)
    ]
    nodes = [start + (k + 1) for k in range(FIRST_RUN)]
    for i, j in itertools.combinations(range(FIRST_RUN), 2):
        swaps = code.let(index(own[j] < own[i]))
        nodes[i], nodes[j] = nodes[i] + swaps, nodes[j] - swaps
    for k, key in enumerate(own):
        node = code.let(ex.select(inside[k], nodes[k], HEAD))
        keys[node], places[node] = key, start + k


def _merge(
    stretch: Stretch, source: Sequence[_Plane], target: Sequence[_Plane], *cuts: Expression
) -> None:
    """From both ends at once. Neither run can then run out, and the two halves overlap in time."""
    code, (start, middle, end), (keys, places) = stretch.code, cuts, source
    half = code.let(end - start >> 1)

    def move(to: Expression, a: Expression, b: Expression, *, lesser: bool) -> Expression:
        """Gives 1 if it took `a`, which wins a tie."""
        key_a, key_b = keys[a], keys[b]
        takes_a = code.let(key_a <= key_b if lesser else key_a >= key_b)
        target[0][to] = ex.select(takes_a, key_a, key_b)
        target[1][to] = places[ex.select(takes_a, a, b)]
        return code.let(index(takes_a))

    with code.loop(half, start, middle, middle - 1, end - 1) as turn:
        left, right, last_left, last_right = turn.carried
        front = move(start + turn.index, left, right, lesser=True)
        back = move(end - 1 - turn.index, last_right, last_left, lesser=False)
        turn.carried = left + front, right + 1 - front, last_left - 1 + back, last_right - back
    left, right, last_left, _ = turn.carried
    with code.when(ex.differ(end - start & 1, 0)):
        remaining = code.let(ex.select(left <= last_left, left, right))
        for old, new in zip(source, target, strict=True):
            new[start + half] = old[remaining]


def slide(stretch: Stretch) -> None:
    code, window = stretch.code, stretch.sizes.window
    for side in 0, 1:
        _Block(stretch, index(side)).clear()
    blocks, none = ex.quotient(stretch.steps + window - 1, window), ex.constant(0, stretch.key)
    with code.loop(blocks, window + 1, index(0), none) as block:
        old, new = (_Block(stretch, block.index + k & 1) for k in (1, 0))
        first = code.let(block.index * window)
        new.load(first)
        with code.loop(ex.at_most(stretch.steps - first, window), new.tail, *block.carried) as turn:
            in_new, in_old, below, numbers = turn.carried
            step = code.let(first + turn.index)
            in_old, below, left = code.replaced_when(
                block.index > 0,
                (in_old, below, stretch.last_key),
                lambda: _leave(old, turn.index, in_old, below),
            )
            in_new, below, entered = _enter(old, new, turn.index, in_old, in_new, below)
            numbers = stretch.counted(numbers, step, entered, left)
            lower, fraction = stretch.rank(numbers)
            in_old, in_new, below = _seek(old, new, index(lower), in_old, in_new, below)
            with code.when(stretch.has_result(step)):
                stretch.put(step, numbers, *_two_least(old, new, in_old, in_new), fraction)
            turn.carried = in_new, in_old, below, numbers
        block.carried = turn.carried[0], *turn.carried[2:]


def _leave(
    old: _Block, place: Expression, cursor: Expression, below: Expression
) -> Sequence[Expression]:
    """Gives the cursor, how many keys lie before the two cursors, and the key that left."""
    node = old.nodes.node(place)
    cursor_after = ex.select(ex.equal(node, cursor), old.unlink(node), cursor)
    return cursor_after, below - index(node < cursor), old.keys[node]


def _enter(
    old: _Block,
    new: _Block,
    place: Expression,
    in_old: Expression,
    in_new: Expression,
    below: Expression,
) -> Sequence[Expression]:
    """Likewise. Among equal keys, those of the old block come first."""
    code, node = new.stretch.code, new.nodes.node(place)
    new.link(node)
    key = new.keys[node]
    is_below = code.let((node < in_new) & ((key < old.keys[in_old]) | ex.equal(in_old, old.tail)))
    cursor = ex.select(is_below, in_new, ex.at_most(node, in_new))
    return code.let(cursor), code.let(below + index(is_below)), key


def _seek(old: _Block, new: _Block, rank: Expression, *state: Expression) -> Sequence[Expression]:
    """Moves the cursors until so many keys lie before them."""
    code = old.stretch.code
    with code.until(lambda _, __, below: ex.equal(below, rank), *state) as turn:
        a, b, below = turn.carried
        before_a, before_b = old.previous.node(a), new.previous.node(b)
        old_is_next = (old.keys[a] <= new.keys[b]) & ex.differ(a, old.tail)
        new_is_last = (new.keys[before_b] >= old.keys[before_a]) & ex.differ(before_b, HEAD)
        up, down = below < rank, below > rank
        raised_a = ex.select(old_is_next, old.next.node(a), a)
        raised_b = ex.select(old_is_next, b, new.next.node(b))
        turn.carried = (
            ex.select(up, raised_a, ex.select(down, ex.select(new_is_last, a, before_a), a)),
            ex.select(up, raised_b, ex.select(down, ex.select(new_is_last, before_b, b), b)),
            below + index(up) - index(down),
        )
    return turn.carried


def _two_least(
    old: _Block, new: _Block, a: Expression, b: Expression
) -> tuple[Expression, Expression]:
    """Of the keys from the cursors on."""
    key_a, key_b = old.keys[a], new.keys[b]
    following = ex.at_most(old.keys[old.next.node(a)], new.keys[new.next.node(b)])
    return ex.at_most(key_a, key_b), ex.at_most(ex.at_least(key_a, key_b), following)
