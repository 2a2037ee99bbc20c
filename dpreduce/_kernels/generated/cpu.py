"""Generates a CPU's operator: the steps that generated/steps.hpp declares and explains."""

import functools
from collections.abc import Callable, Mapping, Sequence

from dpreduce._core.codes import size_of
from dpreduce._kernels.cpu_loader import Reader
from dpreduce._kernels.evaluate import Evaluation
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import (
    EARLY,
    Generated,
    closure,
    depended_on,
    leaves,
    struct_layout,
)
from dpreduce._kernels.generated.words import as_words, from_words
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import literal, type_of
from dpreduce._kernels.structs import PLANE_PITCH, STEPS

TABLE = "dpreduce_steps"
BATCH = 8
# Each step's pointers after the loader's inputs, and then its integers.
_PARAMETERS = {
    "clear": ("states", "columns"),
    "absorb": ("states planes", "rows columns pitch"),
    "stream": ("states", "position down rows columns"),
    "sweep": ("states", "position down rows length"),
    "merge": ("states later", "columns"),
    "move": ("states source", "first source_first columns"),
    "collapse": ("states", ""),
    "write": ("states out", "columns place step"),
    "spread": ("states totals", ""),
    "advance": ("states planes results", "rows columns pitch result_pitch"),
    "store": ("results out", "rows columns pitch place row_step step"),
    "blank": ("planes", "first end"),
    "slide": ("states slots planes results", "rows columns pitch result_pitch slot_pitch"),
    "turn": ("slots", "rows"),
    "scatter": ("states planes places", "rows columns pitch"),
}
Values = list[str]
Read = Callable[[Sequence[Expression], str], dict[Expression, str]]  # a sample, from this row


def state_bytes(generated: Generated, unit: int) -> int:
    """Of one column. A window keeps its samples where it later keeps states."""
    _, size = struct_layout(generated.monoid.codes)
    return max(size, len(generated.neutral) * unit)


def write_operator(inputs: Inputs, generated: Generated) -> None:
    """A step that the kernel will not call is left empty, which saves compiling it."""
    module, (generic, _, convention, *_) = inputs.module, inputs.module.dialect
    for name in STEPS:
        pointers, integers = (x.split() for x in _PARAMETERS[name])
        arguments = [f"{generic} %{x}" for x in ("inputs", *pointers)]
        arguments += [f"i64 %{x}" for x in integers]
        head = f"{convention} void @dpreduce_{name}({', '.join(arguments)})"
        with module.function(f"{head} noinline nounwind"):
            if name in generated.steps:
                getattr(_Step(inputs, generated), name)()
            module.do("ret void")
    facts = {
        "lanes": generated.lanes,
        "state_bytes": state_bytes(generated, inputs.loader.unit),
        "sample_parts": len(generated.sample),
        "result_parts": len(generated.result_parts),
        "is_commutative": int(generated.monoid.is_commutative),
        "streams": int("stream" in generated.steps),
        "sweeps": int("sweep" in generated.steps),
    }
    if inputs.target == "host":
        entries = [*(f"ptr @dpreduce_{x}" for x in STEPS), *(f"i64 {x}" for x in facts.values())]
        kinds = ", ".join(x.partition(" ")[0] for x in entries)
        return module.do(f"@{TABLE} = constant {{{kinds}}} {{{', '.join(entries)}}}")
    for name, value in facts.items():
        with module.function(f"{convention} i64 @dpreduce_{name}() alwaysinline nounwind"):
            module.do(f"ret i64 {value}")


class _Step:
    """Writes the body of one step. A vector of states holds each field as a vector, at the offset
    that the field has in one state, times the lanes."""

    def __init__(self, inputs: Inputs, generated: Generated) -> None:
        self.inputs = inputs
        self.module, self.generic = inputs.module, inputs.module.dialect.generic
        self.generated, self.monoid, self.lanes = generated, generated.monoid, generated.lanes
        self.unit, self.early, self.late = inputs.loader.unit, generated.early, generated.late
        self.word, self.size = f"u{self.unit}", state_bytes(generated, self.unit)
        self.offsets, _ = struct_layout(self.monoid.codes)
        self.kinds = [type_of(code, self.lanes) for code in self.monoid.codes]
        # Read here, since the compiler does not move a load out of a loop that stores.
        words = [inputs.word(k) for k in range(inputs.loader.parameters)]
        self.number = lambda x: words[x.detail] if x.operation == "parameter" else inputs.number(x)

    def clear(self) -> None:
        with self.module.loop("%columns", self.lanes) as column:
            self._save(self._vector("%states", column.index), self._values(self.monoid.identity))

    def absorb(self) -> None:
        module = self.module
        with module.loop("%columns", self.lanes) as column:
            at, samples = self._vector("%states", column.index), self._in("%planes", column.index)
            old = self._load(at)
            state = self._with_rows(
                old, lambda x, row: self._read(x, self._row(samples, row), PLANE_PITCH)
            )
            left = module.index("sub", "%columns", column.index)
            self._save(at, self._in_first_lanes(left, state, old))

    def stream(self) -> None:
        reader = Reader(self.inputs, self.lanes, self.generated.lookahead)
        corner = reader.addresses("%position")
        down = reader.distances("%position", "%down")
        with self.module.loop("%columns", self.lanes) as column:
            at, top = (
                self._vector("%states", column.index),
                reader.moved(corner, column.index, None),
            )

            def read(sample: Sequence[Expression], row: str) -> dict[Expression, str]:
                return self._of_words(sample, reader.parts(reader.moved(top, row, down)))

            self._save(at, self._with_rows(self._load(at), read))

    def sweep(self) -> None:
        """A row's last vector overlaps the one before it, and those of its lanes do not count."""
        module, lanes = self.module, self.lanes
        reader = Reader(self.inputs, lanes, self.generated.lookahead)
        corner, down = reader.addresses("%position"), reader.distances("%position", "%down")
        vectors = module.index("lshr", "%length", lanes.bit_length() - 1)
        overlap = module.index("and", module.index("sub", 0, "%length"), lanes - 1)
        with module.loop("%rows") as row:
            start, (sample,) = reader.moved(corner, row.index, down), self.generated.samples(1)

            def read_at(sample: Sequence[Expression], place: str) -> dict[Expression, str]:
                return self._of_words(sample, reader.parts(reader.moved(start, place, None)))

            def with_last() -> Values:
                known = read_at(sample, module.index("sub", "%length", lanes))
                new = self._values(
                    self.generated.absorbed(1), known | self._bound(self.early, state)
                )
                return self._in_first_lanes(overlap, state, new)

            state = self._with_rows(
                self._values(self.monoid.identity),
                lambda x, vector: read_at(x, module.index("mul", vector, lanes)),
                vectors,
            )
            whole = module.replaced_when(
                module.index("icmp ne", overlap, 0), self.kinds, state, with_last
            )
            self._save(self._vector("%states", module.index("mul", row.index, lanes)), whole)
        self._fold(module.index("and", module.index("add", "%rows", lanes - 1), -lanes))

    def _fold(self, vectors: str) -> None:
        """Each round makes one vector of every two, by merging the even lanes with the odd ones.
        In the end, lane k has the merge of what was vector k."""
        module, lanes = self.module, self.lanes
        even, odd = (list(range(side, 2 * lanes, 2)) for side in (0, 1))
        with module.loop(lanes.bit_length() - 1) as turn:
            left = module.index("lshr", module.index("mul", vectors, lanes // 2), turn.index)
            with module.loop(left, lanes) as column:
                first = self._vector("%states", module.index("mul", column.index, 2))
                pair = self._load(first), self._load(self._vector(first, str(lanes)))
                merged = self._merged(*(self._shuffled(*pair, picks) for picks in (even, odd)))
                self._save(self._vector("%states", column.index), merged)

    def _with_rows(self, state: Values, read: Read, total: str = "%rows") -> Values:
        """Absorbs whole batches, and then the rest singly."""
        module, first = self.module, "0"
        for count in dict.fromkeys((min(self.monoid.batch, BATCH), 1)):
            end = module.index("and", total, -count)
            rows = module.index("sub", end, first)
            loop = functools.partial(self._batches, state, read, first, rows, count)
            state = module.replaced_when(module.index("icmp sgt", rows, 0), self.kinds, state, loop)
            first = end
        return state

    def _batches(self, state: Values, read: Read, first: str, rows: str, count: int) -> Values:
        module = self.module
        with module.loop(rows, count, self.kinds, state) as row:
            known, start = (
                self._bound(self.early, row.carried),
                module.index("add", first, row.index),
            )
            for j, sample in enumerate(self.generated.samples(count)):
                known |= read(sample, module.index("add", start, j))
            row.carried = self._values(self.generated.absorbed(count), known)
        return row.carried

    def scatter(self) -> None:
        module = self.module
        with module.loop("%rows") as row:
            place = module.load("i64", self.generic, "%places", module.index("mul", row.index, 8))
            states = module.moved(self.generic, "%states", place)
            has_group = module.index("icmp sge", place, 0)
            with module.when(has_group), module.loop("%columns", self.lanes) as column:
                at = self._vector(states, column.index)
                samples = self._row(self._in("%planes", column.index), row.index)
                self._save(at, self._with_sample(self._load(at), samples))

    def merge(self) -> None:
        with self.module.loop("%columns", self.lanes) as column:
            at, later = (self._vector(x, column.index) for x in ("%states", "%later"))
            self._save(at, self._merged(self._load(at), self._load(later)))

    def move(self) -> None:
        module = self.module
        with module.loop("%columns") as column:
            ends = []
            for states, first in ("%source", "%source_first"), ("%states", "%first"):
                number = module.index("add", first, column.index)
                lane = module.index("and", number, self.lanes - 1)
                ends.append((self._vector(states, module.index("sub", number, lane)), lane))
            for code, offset in zip(self.monoid.codes, self.offsets, strict=True):
                source, target = (
                    (at, module.plus_product(offset * self.lanes, lane, size_of(code)))
                    for at, lane in ends
                )
                value = module.load(type_of(code), self.generic, *source, 1)
                module.store(f"{type_of(code)} {value}", self.generic, *target, 1)

    def collapse(self) -> None:
        """Each round merges the even lanes with the odd ones, so the loop holds one merge."""
        lanes = self.lanes
        with self.module.loop(lanes.bit_length() - 1, 1, self.kinds, self._load("%states")) as turn:
            even, odd = ([(2 * k + side) % lanes for k in range(lanes)] for side in (0, 1))
            halves = (self._shuffled(turn.carried, turn.carried, x) for x in (even, odd))
            turn.carried = self._merged(*halves)
        self._save("%states", turn.carried)

    def spread(self) -> None:
        """In round r, each lane takes in the one that lies 2^r before it."""
        module, lanes, rounds = self.module, self.lanes, self.lanes.bit_length() - 1
        picks = list(range(lanes - 1, 2 * lanes - 1))
        start = self._shuffled(self._load("%states"), self._load("%totals"), picks)
        with module.loop(rounds, 1, self.kinds, start) as turn:
            own = earlier = turn.carried
            for r in range(rounds):
                moved = self._shuffled(own, own, [max(k - (1 << r), 0) for k in range(lanes)])
                test = f"i1 {module.index('icmp eq', turn.index, r)}"
                earlier = self._chosen(test, moved, earlier) if r else moved
            distance = module.index("shl", 1, turn.index)
            turn.carried = self._in_first_lanes(distance, own, self._merged(earlier, own))
        self._save("%states", turn.carried)

    def advance(self) -> None:
        """It skips the fields that only a later side of a merge needs, such as a total gain."""
        generated, module = self.generated, self.module
        outcomes = generated.absorbed(1), self.monoid.merged(self.early, self.late)
        used = closure(depended_on(generated.result_parts, EARLY), outcomes, [EARLY])
        with module.loop("%columns", self.lanes) as column:
            old = self._load(at := self._vector("%states", column.index))
            with module.loop("%rows", 1, self.kinds, old) as row:
                samples = self._row(self._in("%planes", column.index), row.index)
                new = self._with_sample(row.carried, samples)
                self._finish_to_planes(new, column.index, row.index)
                row.carried = [x if k in used else old[k] for k, x in enumerate(new)]
            self._save(at, row.carried)

    def slide(self) -> None:
        module, (sample,) = self.module, self.generated.samples(1)
        slot_bytes = self.size * self.lanes
        with module.loop("%columns", self.lanes) as column:
            at = self._vector("%states", column.index)
            slots = module.moved(
                self.generic, "%slots", module.index("mul", column.index, "%slot_pitch")
            )
            with module.loop("%rows", 1, self.kinds, self._load(at)) as row:
                samples = self._row(self._in("%planes", column.index), row.index)
                known = self._read(sample, samples, PLANE_PITCH)
                row.carried = self._values(
                    self.generated.absorbed(1), known | self._bound(self.early, row.carried)
                )
                slot = module.moved(self.generic, slots, module.index("mul", row.index, slot_bytes))
                suffix = self._load(module.moved(self.generic, slot, slot_bytes))
                self._finish_to_planes(self._merged(suffix, row.carried), column.index, row.index)
                self._put_words(sample, known, slot, self.unit * self.lanes)
            self._save(at, row.carried)

    def turn(self) -> None:
        module, (sample,) = self.module, self.generated.samples(1)
        with module.loop("%rows", 1, self.kinds, self._values(self.monoid.identity)) as row:
            place = module.index("sub", module.index("sub", "%rows", row.index), 1)
            slot = self._vector("%slots", module.index("mul", place, self.lanes))
            known = self._read(sample, slot, self.unit * self.lanes)
            known |= self._bound(self.early, row.carried)
            row.carried = self._values(self.monoid.prepended(sample, self.early), known)
            self._save(slot, row.carried)

    def blank(self) -> None:
        module = self.module
        evaluate = Evaluation(module, 1, (), (), self.number)
        words = [evaluate(x) for x in as_words(self.generated.neutral, self.word)]
        with module.loop(module.index("sub", "%end", "%first")) as place:
            at = self._in("%planes", module.index("add", "%first", place.index))
            for k, word in enumerate(words):
                module.store(f"{type_of(self.word)} {word}", self.generic, at, k * PLANE_PITCH, 1)

    def write(self) -> None:
        with self.module.loop("%columns", self.lanes) as column:
            known = self._bound(self.early, self._load(self._vector("%states", column.index)))
            self._send(self._values(self.generated.result_parts, known), "%place", column.index)

    def store(self) -> None:
        module, parts = self.module, leaves("result", (x.code for x in self.generated.result_parts))
        with module.loop("%rows") as row:
            place = module.plus_product("%place", row.index, "%row_step")
            with module.loop("%columns", self.lanes) as column:
                at = self._row(self._in("%results", column.index), row.index)
                known = self._read(parts, at, PLANE_PITCH)
                self._send([known[x] for x in parts], place, column.index)

    def _send(self, parts: Values, place: str, column: str) -> None:
        """Stores one vector of results, less its lanes beyond the last column."""
        module, lanes, remaining = self.module, self.lanes, iter(parts)
        first, evaluate = self.generated.results[0], Evaluation(module, 1, (), (), self.number)
        place = module.plus_product(place, column, "%step")
        arrays = []
        for result in self.generated.results:
            offset = module.plus_product(evaluate(result.offset), place, result.scale)
            own = [next(remaining) for _ in result.parts]
            arrays.append((result, module.moved(self.generic, "%out", offset), own))
        count = module.lesser(module.index("sub", "%columns", column), lanes)
        element_bytes = size_of(first.parts[0].code) * len(first.parts)
        stride = module.index("mul", "%step", first.scale)
        tests = (
            module.index("icmp eq", count, lanes),
            module.index("icmp eq", stride, element_bytes),
        )
        is_dense = module.let(f"and i1 {tests[0]}, {tests[1]}")
        with module.when(is_dense):
            for result, at, own in arrays:
                self._store_side_by_side(result.parts[0].code, own, at)
        with module.when(module.let(f"xor i1 {is_dense}, true")), module.loop(count) as lane:
            distance = module.index("mul", lane.index, "%step")
            number = module.let(f"trunc i64 {lane.index} to i32")
            for result, at, own in arrays:
                code = result.parts[0].code
                for k, part in enumerate(own):
                    value = f"{type_of(code)} {module.lane(part, code, lanes, number)}"
                    offset = module.plus_product(k * size_of(code), distance, result.scale)
                    module.store(value, self.generic, at, offset, 1)

    def _store_side_by_side(self, code: str, parts: Values, at: str) -> None:
        lanes, kind = self.lanes, type_of(code, self.lanes)
        picks = [lane + part * lanes for lane in range(lanes) for part in range(len(parts))]
        for k, value in enumerate(parts):
            if len(parts) > 1 and lanes > 1:
                value = self.module.shuffle(kind, parts[0], parts[1], picks[k * lanes :][:lanes])
            self.module.store(f"{kind} {value}", self.generic, at, k * lanes * size_of(code), 1)

    def _values(
        self, roots: Sequence[Expression], known: Mapping[Expression, str] | None = None
    ) -> Values:
        evaluate = Evaluation(self.module, self.lanes, (), (), self.number)
        evaluate.known.update(known or {})
        return list(map(evaluate, roots))

    @staticmethod
    def _bound(names: Sequence[Expression], values: Values) -> dict[Expression, str]:
        return dict(zip(names, values, strict=True))

    def _merged(self, early: Values, late: Values) -> Values:
        known = self._bound(self.early, early) | self._bound(self.late, late)
        return self._values(self.monoid.merged(self.early, self.late), known)

    def _with_sample(self, state: Values, at: str) -> Values:
        known = self._read(self.generated.samples(1)[0], at, PLANE_PITCH)
        return self._values(self.generated.absorbed(1), known | self._bound(self.early, state))

    def _finish_to_planes(self, state: Values, column: str, row: str) -> None:
        at = self._row(self._in("%results", column), row, "%result_pitch")
        parts = self.generated.result_parts
        self._put_words(parts, self._bound(self.early, state), at, PLANE_PITCH)

    def _read(self, parts: Sequence[Expression], at: str, pitch: int) -> dict[Expression, str]:
        kind = type_of(self.word, self.lanes)
        loaded = [self.module.load(kind, self.generic, at, k * pitch, 1) for k in range(len(parts))]
        return self._of_words(parts, loaded)

    def _of_words(self, parts: Sequence[Expression], loaded: Values) -> dict[Expression, str]:
        words = leaves("word", [self.word] * len(parts))
        values = from_words(words, (x.code for x in parts))
        return self._bound(parts, self._values(values, self._bound(words, loaded)))

    def _put_words(
        self, parts: Sequence[Expression], known: Mapping[Expression, str], at: str, pitch: int
    ) -> None:
        kind = type_of(self.word, self.lanes)
        for k, word in enumerate(self._values(as_words(parts, self.word), known)):
            self.module.store(f"{kind} {word}", self.generic, at, k * pitch, 1)

    def _load(self, at: str) -> Values:
        places = zip(self.kinds, self.offsets, strict=True)
        return [self.module.load(kind, self.generic, at, x * self.lanes, 1) for kind, x in places]

    def _save(self, at: str, state: Values) -> None:
        for kind, offset, value in zip(self.kinds, self.offsets, state, strict=True):
            self.module.store(f"{kind} {value}", self.generic, at, offset * self.lanes, 1)

    def _vector(self, states: str, column: str) -> str:
        return self.module.moved(self.generic, states, self.module.index("mul", column, self.size))

    def _in(self, planes: str, column: str) -> str:
        return self.module.moved(self.generic, planes, self.module.index("mul", column, self.unit))

    def _row(self, planes: str, row: str, pitch: str = "%pitch") -> str:
        return self.module.moved(self.generic, planes, self.module.index("mul", row, pitch))

    def _shuffled(self, first: Values, second: Values, picks: list[int]) -> Values:
        fields = zip(self.kinds, first, second, strict=True)
        return [self.module.shuffle(kind, a, b, picks) for kind, a, b in fields]

    def _chosen(self, test: str, first: Values, second: Values) -> Values:
        fields = zip(self.kinds, first, second, strict=True)
        return [self.module.let(f"select {test}, {t} {a}, {t} {b}") for t, a, b in fields]

    def _in_first_lanes(self, count: str, first: Values, others: Values) -> Values:
        """The count is at least one."""
        module, lanes = self.module, self.lanes
        if lanes == 1:
            return first
        limit = module.let(f"trunc i64 {module.lesser(count, lanes)} to i32")
        numbers = f"{type_of('i4', lanes)} {literal('i4', range(lanes))}"
        test = module.let(f"icmp slt {numbers}, {module.splat(limit, 'i4', lanes)}")
        return self._chosen(f"{type_of('b1', lanes)} {test}", first, others)
