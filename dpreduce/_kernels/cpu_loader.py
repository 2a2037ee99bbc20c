"""Generates a CPU's loader: LoadRows in loader.hpp."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.expression import in_order, scalar
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, literal, type_of
from dpreduce._kernels.loader import BROADCAST, DENSE, REPEATED, REVERSED, SPIRV_LANES, Loader
from dpreduce._kernels.routine import write_routine
from dpreduce._kernels.structs import PLANE_PITCH

NAME = "dpreduce_load_rows"
# The SPIR-V back end cannot emit llvm.prefetch, which a CPU device's compiler knows by name. So it
# emits a call of this function, which is then renamed.
PREFETCH_STAND_IN, PREFETCH = "llvm_prefetch_p1", "llvm.prefetch.p1"
_NUMBERS = ("parameter", "scalar")
# For each array, the bytes from a vector's first position to each lane's.
Places = Mapping[int, Sequence[str]]


def write_loader(module: Module, loader: Loader, target: str) -> None:
    generic, convention = module.dialect.generic, module.dialect.convention
    arguments = (
        f"{generic} noalias %inputs, i64 %position, i64 %down, i64 %rows, i64 %count, "
        f"{generic} noalias %planes, i64 %pitch, i64 %ahead"
    )
    with module.function(f"{convention} void @{NAME}({arguments}) noinline nounwind"):
        inputs = Inputs(module, loader, target)
        if loader.routine:  # a job has one position
            write_routine(inputs, loader.routine, inputs.samples_in("%position"))
        else:
            _Rows(module, loader, inputs).write()
        module.do("ret void")


class Reader:
    """Makes a loader's samples in registers, for a caller that walks along its lines itself."""

    def __init__(self, inputs: Inputs, lanes: int, lookahead: int) -> None:
        self._rows = _Rows(inputs.module, inputs.loader, inputs)
        self._rows.lanes = lanes
        self._ahead = {DENSE: str(lookahead), REVERSED: str(-lookahead)} if lookahead else {}

    def addresses(self, position: str) -> list[str]:
        return self._rows._displaced(self._rows.starts, self._offsets(position))

    def distances(self, position: str, further: str) -> list[str]:
        """In each array, to a position that lies so much further on."""
        module = self._rows.module
        ends = self._offsets(module.index("add", position, further)), self._offsets(position)
        return [module.index("sub", *pair) for pair in zip(*ends, strict=True)]

    def moved(self, addresses: list[str], count: str, distances: list[str] | None) -> list[str]:
        """By so many of these distances, or without any by so many samples along a line."""
        return self._rows._moved(addresses, count, distances or self._rows.strides)

    def parts(self, addresses: list[str]) -> list[str]:
        rows, loader = self._rows, self._rows.loader
        stored = [
            rows._read(k, at, self._ahead.get(loader.arrays[k].step), rows.lanes)
            for k, at in enumerate(addresses)
        ]
        numbers = rows.numbers.__getitem__
        evaluate = Evaluation(rows.module, rows.lanes, loader.arrays, stored, numbers)
        return list(map(evaluate, loader.parts))

    def _offsets(self, position: str) -> list[str]:
        return self._rows.inputs.seek(self._rows.inputs.samples_in(position))[1]


class _Rows:
    """Writes the loader's body. The address of an array of positions is its element's value."""

    def __init__(self, module: Module, loader: Loader, inputs: Inputs) -> None:
        self.module, self.loader, self.inputs = module, loader, inputs
        self.generic, self.memory, *_ = module.dialect
        narrow = module.dialect.is_spirv or loader.short_lines
        self.lanes = min(loader.lanes, SPIRV_LANES) if narrow else loader.lanes
        # Read here, since the compiler does not move a load out of a loop that stores.
        self.starts = [inputs.array(k) for k in range(len(loader.arrays))]
        self.strides = [inputs.line_stride(k) for k in range(len(loader.arrays))]
        computed = in_order(itertools.chain(loader.parts, *loader.stores))
        self.numbers = {x: inputs.number(x) for x in computed if x.operation in _NUMBERS}
        self.targets = range(loader.reads, len(loader.arrays))

    def write(self) -> None:
        module, loader, inputs = self.module, self.loader, self.inputs
        with module.loop("%rows") as row:
            first = inputs.samples_in(module.plus_product("%position", row.index, "%down"))
            first_out = module.index("mul", row.index, "%pitch")
            with module.loop("%count") as done:
                sample = module.index("add", first, done.index)
                indices, offsets = inputs.seek(sample)
                later = inputs.seek(module.index("add", sample, inputs.samples_in("%ahead")))[1]
                ahead = [module.index("sub", *pair) for pair in zip(later, offsets, strict=True)]
                addresses = self._displaced(self.starts, offsets)
                left = module.index("sub", "%count", done.index)
                out = module.plus_product(first_out, done.index, loader.unit)
                if loader.rank == 1:
                    self._line(addresses, ahead, left, out)
                    done.step = left
                else:
                    rows_left = module.index("sub", "%rows", row.index)
                    done.step, row.step = self._lines(
                        indices, addresses, ahead, left, rows_left, out
                    )

    def _lines(
        self,
        indices: list[str],
        addresses: list[str],
        ahead: list[str],
        left: str,
        rows: str,
        out: str,
    ) -> tuple[str, str]:
        """The rest of a line, or as many whole ones as follow each other, or a part of a line for
        each of several rows. Returns the samples of a row that are done, and the rows."""
        module, loader = self.module, self.loader
        size, height = (self.inputs.word(loader.size(dim)) for dim in (0, 1))
        pitches = [self.inputs.word(loader.stride(1, k)) for k in range(len(addresses))]
        length = module.lesser(left, module.index("sub", size, indices[0]))
        below = module.index("sub", height, indices[1])
        following = module.lesser(module.index("udiv", left, size), below)
        lines = module.choose(module.index("icmp eq", length, size), following, 1)
        if loader.short_lines and loader.seams:
            lines = self._lines_before_seam(addresses, pitches, size, lines)
        out_pitch, taken = module.index("mul", length, loader.unit), "0"
        total = module.index("mul", lines, length)
        rows_done = "1"
        if loader.short_lines:
            taken = self._several_lines(addresses, pitches, ahead, size, total, out)
        else:
            next_line = module.index("icmp eq", self.inputs.samples_in("%down"), size)
            stacked = module.let(f"and i1 {next_line}, {module.index('icmp eq', length, '%count')}")
            rows_done = module.choose(stacked, module.lesser(rows, below), 1)
            lines = module.choose(stacked, rows_done, lines)
            out_pitch = module.choose(stacked, "%pitch", out_pitch)
        rest = module.index("sub", lines, taken)
        with module.when(module.index("icmp sgt", rest, 0)), module.loop(rest) as line:
            number = module.index("add", taken, line.index)
            starts = self._moved(addresses, number, pitches)
            self._line(starts, ahead, length, module.plus_product(out, number, out_pitch))
        return total, rows_done

    def _several_lines(
        self,
        addresses: list[str],
        pitches: list[str],
        ahead: list[str],
        size: str,
        total: str,
        out: str,
    ) -> str:
        """Each vector starts a line, and the next overlaps its end. Returns the lines done."""
        module, lanes, arrays = self.module, self.lanes, self.loader.arrays
        lines = module.index("udiv", lanes, size)
        step, last = module.index("mul", lines, size), module.index("sub", total, lanes)
        fits = module.index("icmp sge", last, 0)
        count = module.choose(fits, module.index("add", module.index("udiv", last, step), 1), 0)
        with module.when(fits):
            places = self._places_in_lines(addresses, pitches, size)
            positions = filter(self.inputs.holds_positions, range(len(arrays)))
            distances = {k: module.vector(places[k], "i8", lanes) for k in positions}

            def read(k: int, at: str) -> list[str]:
                if k in distances:
                    return [at, distances[k]]
                if arrays[k].step != DENSE:
                    return self._gathered(k, at, places[k])
                if self.loader.seams_of(k):
                    at = module.moved(self.memory, at, places[k][0])
                return self._vectors(k, at, ahead[k])

            def starts_of(vector: str) -> list[str]:
                return self._moved(addresses, module.index("mul", vector, lines), pitches)

            def evaluate(vector: str) -> list[str]:
                starts = starts_of(vector)
                stored = [repeated.get(k) or read(k, starts[k]) for k in reads]
                return self._evaluate(stored, out, module.index("mul", vector, step), lanes)

            def store(vector: str, values: list[str]) -> None:
                self._store(values, starts_of(vector), places)

            reads = range(self.loader.reads)
            repeated = {k: read(k, addresses[k]) for k in reads if arrays[k].step == REPEATED}
            if pending := self._each_vector(count, 1, evaluate, store):
                # The last vector ends in a line that is yet to be read, and leaves that as it is.
                starts = starts_of(module.index("sub", count, 1))
                old = [part for k in self.targets for part in read(k, starts[k])]
                limit = module.splat(module.let(f"trunc i64 {step} to i32"), "i4", lanes)
                numbers = f"{type_of('i4', lanes)} {literal('i4', range(lanes))}"
                own = f"{type_of('b1', lanes)} {module.let(f'icmp slt {numbers}, {limit}')}"
                choices = zip(self._stored_types(), pending, old, strict=True)
                merged = [module.let(f"select {own}, {t} {a}, {t} {b}") for t, a, b in choices]
                self._store(merged, starts, places)
        return module.index("mul", count, lines)

    def _places_in_lines(self, addresses: list[str], pitches: list[str], size: str) -> Places:
        """For a vector that starts a short line. They include the jumps of the seams."""
        module, places, line, index = self.module, [], "0", "0"
        for _ in range(self.lanes):
            usual = [
                module.plus_product(module.index("mul", line, pitch), index, stride)
                for pitch, stride in zip(pitches, self.strides, strict=True)
            ]
            places.append(self._plus_jumps(usual, self._displaced(addresses, usual)))
            index = module.index("add", index, 1)
            wraps = module.index("icmp eq", index, size)
            line, index = (
                module.choose(wraps, module.index("add", line, 1), line),
                module.choose(wraps, 0, index),
            )
        return dict(enumerate(zip(*places, strict=True)))

    def _lines_before_seam(
        self, addresses: list[str], pitches: list[str], size: str, most: str
    ) -> str:
        """How many short lines jump just as the first does. A seam that cuts every line alike
        sets no limit."""
        module, arrays = self.module, self.loader.arrays
        along = [0 if x.step == REPEATED else self.strides[k] for k, x in enumerate(arrays)]
        for end in addresses, self._moved(addresses, module.index("sub", size, 1), along):
            most = self._steps_before_seam(end, pitches, most)
        is_whole = module.index("icmp eq", self._steps_before_seam(addresses, along, size), size)
        return module.choose(is_whole, most, 1)

    def _steps_before_seam(
        self, addresses: list[str], strides: Sequence[str | int], most: str
    ) -> str:
        """How many positions, these strides apart, lie on the first one's side of every seam."""
        module = self.module
        crossed = ((x.positions, x.threshold) for x in self.loader.seams if strides[x.positions])
        for k, number in dict.fromkeys(crossed):
            threshold, stride = self.inputs.number(scalar(number, "i8")), strides[k]
            beyond = module.index("icmp sge", addresses[k], threshold)
            gap = module.index("sub", addresses[k], threshold)
            room = module.choose(beyond, gap, module.index("xor", gap, -1))
            speed = module.choose(beyond, module.index("sub", 0, stride), stride)
            approaches = module.index("icmp sgt", speed, 0)
            if stride not in (1, -1):
                room = module.index("udiv", room, module.choose(approaches, speed, 1))
            ends = module.let(f"and i1 {approaches}, {module.index('icmp ult', room, most)}")
            most = module.choose(ends, module.index("add", room, 1), most)
        return most

    def _plus_jumps(self, distances: list[str], addresses: list[str]) -> list[str]:
        positions = dict(enumerate(addresses))
        return [self.inputs.plus_jumps(x, k, positions) for k, x in enumerate(distances)]

    def _line(self, addresses: list[str], ahead: list[str], length: str, out: str) -> None:
        """Seams cut a line into stretches, inside which no address jumps."""
        module = self.module
        if not self.loader.seams:
            return self._stretch(addresses, ahead, length, out)
        with module.loop(length) as done:
            starts = self._moved(addresses, done.index, self.strides)
            left = module.index("sub", length, done.index)
            done.step = count = self._steps_before_seam(starts, self.strides, left)
            own_out = module.plus_product(out, done.index, self.loader.unit)
            jumps = self._plus_jumps(["0"] * len(starts), starts)
            self._stretch(self._displaced(starts, jumps), ahead, count, own_out)

    def _stretch(self, addresses: list[str], ahead: list[str], length: str, out: str) -> None:
        module, last = self.module, self.module.index("sub", length, self.lanes)

        def evaluate(index: str, lanes: int) -> list[str]:
            starts = self._moved(addresses, index, self.strides)
            stored = [self._read(k, starts[k], ahead[k], lanes) for k in range(self.loader.reads)]
            return self._evaluate(stored, out, index, lanes)

        def store(index: str, values: list[str], lanes: int) -> None:
            places = {k: self._places_in_line(k, lanes) for k in self.targets}
            self._store(values, self._moved(addresses, index, self.strides), places)

        if not self.loader.short_lines:
            with module.when(module.index("icmp sge", last, 0)):
                # The last vector overlaps its neighbour, and not the end.
                if pending := self._each_vector(
                    length,
                    self.lanes,
                    lambda index: evaluate(module.lesser(index, last), self.lanes),
                    lambda index, values: store(module.lesser(index, last), values, self.lanes),
                ):
                    store(last, pending, self.lanes)
        with module.when(module.index("icmp slt", last, 0)), module.loop(length) as single:
            store(single.index, evaluate(single.index, 1), 1)

    def _each_vector(
        self,
        end: str,
        step: int,
        evaluate: Callable[[str], list[str]],
        store: Callable[[str, list[str]], None],
    ) -> list[str]:
        """Neighbouring vectors may overlap. So a map in place stores each one only after it has
        read the next, and the last one's values are returned for the caller to store."""
        module, in_place = self.module, self.loader.in_place
        with module.loop(end, step, self._stored_types() if in_place else ()) as vector:
            values = evaluate(vector.index)
            if in_place:
                with module.when(module.index("icmp ne", vector.index, 0)):
                    store(module.index("sub", vector.index, step), vector.carried)
                vector.carried = values
            else:
                store(vector.index, values)
        return vector.carried

    def _stored_types(self) -> list[str]:
        return [type_of(x.code, self.lanes) for x in itertools.chain(*self.loader.stores)]

    def _places_in_line(self, array: int, lanes: int) -> list[str]:
        stride = self.strides[array]
        if isinstance(stride, int):
            return [str(lane * stride) for lane in range(lanes)]
        return [self.module.index("mul", lane, stride) for lane in range(lanes)]

    def _read(self, array: int, at: str, ahead: str | None, lanes: int) -> list[str]:
        """The parts of so many elements along a line."""
        module, access, stride = self.module, self.loader.arrays[array], self.strides[array]
        if self.inputs.holds_positions(array):
            if lanes == 1:
                return [at]
            numbers = f"{type_of('i8', lanes)} {literal('i8', range(lanes))}"
            return [at, module.let(f"mul {numbers}, {module.splat(str(stride), 'i8', lanes)}")]
        if lanes > 1 and access.step in (DENSE, REVERSED):
            return self._vectors(array, at, ahead)
        if access.step == BROADCAST:
            code = stored_code(access)
            return [module.splat(x, code, lanes) for x in self._gathered(array, at, ["0"])]
        return self._gathered(array, at, self._places_in_line(array, lanes))

    def _moved(self, addresses: list[str], count: str, strides: Sequence[str | int]) -> list[str]:
        return self._displaced(addresses, [self.module.index("mul", count, x) for x in strides])

    def _displaced(self, addresses: list[str], distances: list[str]) -> list[str]:
        return [self.inputs.moved(k, at, distances[k]) for k, at in enumerate(addresses)]

    def _evaluate(self, stored: list[list[str]], out: str, index: str, lanes: int) -> list[str]:
        """Makes samples of the arrays' elements, and puts each part in its plane. Returns the
        parts of the elements that are to be stored."""
        module, loader = self.module, self.loader
        evaluate = Evaluation(module, lanes, loader.arrays, stored, self.numbers.__getitem__)
        values = [f"{type_of(part.code, lanes)} {evaluate(part)}" for part in loader.parts]
        to = module.moved(self.generic, "%planes", module.plus_product(out, index, loader.unit))
        for plane, value in enumerate(values):
            module.store(value, self.generic, to, plane * PLANE_PITCH, loader.unit)
        return [evaluate(part) for part in itertools.chain(*loader.stores)]

    def _store(self, values: list[str], addresses: list[str], places: Places) -> None:
        remaining = iter(values)
        for k, parts in zip(self.targets, self.loader.stores, strict=True):
            own, at = [next(remaining) for _ in parts], addresses[k]
            if len(places[k]) > 1 and self.loader.arrays[k].step in (DENSE, REVERSED):
                self._store_vectors(k, at, own)
            else:
                self._scatter(k, at, own, places[k])

    def _store_vectors(self, array: int, at: str, parts: list[str]) -> None:
        module, lanes, access = self.module, self.lanes, self.loader.arrays[array]
        code, first, order = stored_code(access), 0, range(lanes)
        if access.step == REVERSED:
            first, order = (1 - lanes) * size_of(access.code), order[::-1]
        kind = type_of(code, lanes)
        picks = [lane + part * lanes for lane in order for part in range(len(parts))]
        for n in range(0, len(picks), lanes):
            value = parts[0]
            if picks != list(range(lanes)):
                value = module.shuffle(kind, parts[0], parts[-1], picks[n : n + lanes])
            module.store(f"{kind} {value}", self.memory, at, first + n * size_of(code), 1)

    def _scatter(self, array: int, at: str, parts: list[str], places: Sequence[str]) -> None:
        module, code = self.module, stored_code(self.loader.arrays[array])
        starts = [module.moved(self.memory, at, k * size_of(code)) for k in range(len(parts))]
        for lane, place in enumerate(places):
            for start, part in zip(starts, parts, strict=True):
                value = module.lane(part, code, len(places), lane)
                module.store(f"{type_of(code)} {value}", self.memory, start, place, 1)

    def _vectors(self, array: int, at: str, ahead: str | None) -> list[str]:
        module, lanes, access = self.module, self.lanes, self.loader.arrays[array]
        if ahead is not None and self.loader.parts and not access.reused:
            self._prefetch(at, ahead, lanes * size_of(access.code))
        code, count = stored_code(access), 2 if access.code in COMPLEX else 1
        kind, order = type_of(code, lanes), range(lanes)
        first = 0
        if access.step == REVERSED:
            first, order = (1 - lanes) * size_of(access.code), order[::-1]
        loaded = [
            module.load(kind, self.memory, at, first + k * lanes * size_of(code), 1)
            for k in range(count)
        ]
        if count == 1 and access.step == DENSE:
            return loaded
        return [
            module.shuffle(kind, loaded[0], loaded[-1], [count * lane + part for lane in order])
            for part in range(count)
        ]

    def _gathered(self, array: int, at: str, places: Sequence[str]) -> list[str]:
        """One lane from each place."""
        module, access = self.module, self.loader.arrays[array]
        code, parts = stored_code(access), []
        for offset in range(0, size_of(access.code), size_of(code)):
            start = module.moved(self.memory, at, offset)
            loaded = [module.load(type_of(code), self.memory, start, x, 1) for x in places]
            parts.append(module.vector(loaded, code, len(places)))
        return parts

    def _prefetch(self, at: str, ahead: str, size: int) -> None:
        """Into the second-level cache, as target::prefetch does."""
        module, dialect = self.module, self.module.dialect
        name = PREFETCH_STAND_IN if dialect.is_spirv else "llvm.prefetch.p0"
        function = f"{dialect.convention} void @{name}"
        module.declare(f"declare {function}({self.memory}, i32, i32, i32)")
        for line in range(0, size, 64):
            address = module.moved(self.memory, at, module.index("add", ahead, line))
            module.do(f"call {function}({self.memory} {address}, i32 0, i32 2, i32 1)")
