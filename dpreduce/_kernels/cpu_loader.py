"""Generates a CPU's loader: LoadRows in loader.hpp."""

import itertools
from collections.abc import Sequence

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.expression import in_order
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, DENSE, REPEATED, REVERSED, SPIRV_LANES, Loader
from dpreduce._kernels.structs import PLANE_PITCH

NAME = "dpreduce_load_rows"
# The SPIR-V back end cannot emit llvm.prefetch, which a CPU device's compiler knows by name. So it
# emits a call of this function, which is then renamed.
PREFETCH_STAND_IN, PREFETCH = "llvm_prefetch_p1", "llvm.prefetch.p1"
_NUMBERS = ("parameter", "scalar")


def write_loader(module: Module, loader: Loader, target: str) -> None:
    generic, convention = module.dialect.generic, module.dialect.convention
    arguments = (
        f"{generic} noalias %inputs, i64 %position, i64 %down, i64 %rows, i64 %count, "
        f"{generic} noalias %planes, i64 %pitch, i64 %ahead"
    )
    with module.function(f"{convention} void @{NAME}({arguments}) noinline nounwind"):
        _Rows(module, loader, Inputs(module, loader, target)).write()
        module.do("ret void")


class _Rows:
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
                left = module.index("sub", "%count", done.index)
                out = module.plus_product(first_out, done.index, loader.unit)
                if loader.rank == 1:
                    self._line(offsets, ahead, left, out)
                    done.step = left
                else:
                    rows_left = module.index("sub", "%rows", row.index)
                    done.step, row.step = self._lines(indices, offsets, ahead, left, rows_left, out)

    def _lines(
        self,
        indices: list[str],
        offsets: list[str],
        ahead: list[str],
        left: str,
        rows: str,
        out: str,
    ) -> tuple[str, str]:
        """The rest of a line, or as many whole ones as follow each other, or a part of a line for
        each of several rows. Returns the samples of a row that are done, and the rows."""
        module, loader = self.module, self.loader
        size, height = (self.inputs.word(loader.size(dim)) for dim in (0, 1))
        pitches = [self.inputs.word(loader.stride(1, k)) for k in range(len(offsets))]
        length = module.lesser(left, module.index("sub", size, indices[0]))
        below = module.index("sub", height, indices[1])
        following = module.lesser(module.index("udiv", left, size), below)
        lines = module.choose(module.index("icmp eq", length, size), following, 1)
        out_pitch, taken = module.index("mul", length, loader.unit), "0"
        total = module.index("mul", lines, length)
        rows_done = "1"
        if loader.short_lines:
            taken = self._several_lines(offsets, pitches, ahead, size, total, out)
        else:
            next_line = module.index("icmp eq", self.inputs.samples_in("%down"), size)
            stacked = module.let(f"and i1 {next_line}, {module.index('icmp eq', length, '%count')}")
            rows_done = module.choose(stacked, module.lesser(rows, below), 1)
            lines = module.choose(stacked, rows_done, lines)
            out_pitch = module.choose(stacked, "%pitch", out_pitch)
        rest = module.index("sub", lines, taken)
        with module.when(module.index("icmp sgt", rest, 0)), module.loop(rest) as line:
            number = module.index("add", taken, line.index)
            starts = self._moved(offsets, number, pitches)
            self._line(starts, ahead, length, module.plus_product(out, number, out_pitch))
        return total, rows_done

    def _several_lines(
        self,
        offsets: list[str],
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
            places, line, index = [], "0", "0"
            for _ in range(lanes):
                places.append(
                    self._moved(
                        self._moved(["0"] * len(arrays), line, pitches), index, self.strides
                    )
                )
                index = module.index("add", index, 1)
                wraps = module.index("icmp eq", index, size)
                line, index = (
                    module.choose(wraps, module.index("add", line, 1), line),
                    module.choose(wraps, 0, index),
                )

            def read(k: int, offset: str) -> list[str]:
                at = module.moved(self.memory, self.starts[k], offset)
                if arrays[k].step == DENSE:
                    return self._vectors(k, at, ahead[k])
                return self._gathered(k, at, [place[k] for place in places])

            reads = range(self.loader.reads)
            repeated = {k: read(k, offsets[k]) for k in reads if arrays[k].step == REPEATED}
            with module.loop(count) as vector:
                starts = self._moved(offsets, module.index("mul", vector.index, lines), pitches)
                stored = [repeated.get(k) or read(k, starts[k]) for k in reads]
                self._put(stored, starts, out, module.index("mul", vector.index, step), lanes)
        return module.index("mul", count, lines)

    def _line(self, offsets: list[str], ahead: list[str], length: str, out: str) -> None:
        module, lanes = self.module, self.lanes
        last = module.index("sub", length, lanes)
        if not self.loader.short_lines:
            with (
                module.when(module.index("icmp sge", last, 0)),
                module.loop(length, lanes) as vector,
            ):
                # The last vector overlaps its neighbour, and not the end.
                self._samples(offsets, ahead, out, module.lesser(vector.index, last), lanes)
        with module.when(module.index("icmp slt", last, 0)), module.loop(length) as single:
            self._samples(offsets, ahead, out, single.index, 1)

    def _samples(
        self, offsets: list[str], ahead: list[str], out: str, index: str, lanes: int
    ) -> None:
        module, stored, offsets = self.module, [], self._moved(offsets, index, self.strides)
        for k, offset in enumerate(offsets[: self.loader.reads]):
            at, step = module.moved(self.memory, self.starts[k], offset), self.loader.arrays[k].step
            if lanes > 1 and step in (DENSE, REVERSED):
                stored.append(self._vectors(k, at, ahead[k]))
            elif step == BROADCAST:
                code = stored_code(self.loader.arrays[k])
                stored.append([module.splat(x, code, lanes) for x in self._gathered(k, at, ["0"])])
            else:
                places = [module.index("mul", lane, self.strides[k]) for lane in range(lanes)]
                stored.append(self._gathered(k, at, places))
        self._put(stored, offsets, out, index, lanes)

    def _moved(self, offsets: list[str], count: str, strides: Sequence[str | int]) -> list[str]:
        pairs = zip(offsets, strides, strict=True)
        return [self.module.plus_product(offset, count, stride) for offset, stride in pairs]

    def _put(
        self, stored: list[list[str]], offsets: list[str], out: str, index: str, lanes: int
    ) -> None:
        """Makes samples of the arrays' elements, and stores each part in its plane."""
        module, loader = self.module, self.loader
        evaluate = Evaluation(module, lanes, loader.arrays, stored, self.numbers.__getitem__)
        values = [f"{type_of(part.code, lanes)} {evaluate(part)}" for part in loader.parts]
        to = module.moved(self.generic, "%planes", module.plus_product(out, index, loader.unit))
        for plane, value in enumerate(values):
            module.store(value, self.generic, to, plane * PLANE_PITCH, loader.unit)
        for k, parts in enumerate(loader.stores, loader.reads):
            self._store(k, offsets[k], [evaluate(part) for part in parts], lanes)

    def _store(self, array: int, offset: str, parts: list[str], lanes: int) -> None:
        """An array that is stored to lies in the order of the positions."""
        module, code = self.module, stored_code(self.loader.arrays[array])
        at, kind = module.moved(self.memory, self.starts[array], offset), type_of(code, lanes)
        if len(parts) == 2 and lanes > 1:
            picks = [lane + part * lanes for lane in range(lanes) for part in (0, 1)]
            parts = [
                module.shuffle(kind, parts[0], parts[1], picks[n : n + lanes]) for n in (0, lanes)
            ]
        for k, part in enumerate(parts):
            module.store(f"{kind} {part}", self.memory, at, k * lanes * size_of(code), 1)

    def _vectors(self, array: int, at: str, ahead: str) -> list[str]:
        module, lanes, access = self.module, self.lanes, self.loader.arrays[array]
        if self.loader.parts and not access.reused:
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

    def _gathered(self, array: int, at: str, places: list[str]) -> list[str]:
        """One lane from each place."""
        module, access = self.module, self.loader.arrays[array]
        code, parts = stored_code(access), []
        one, whole = type_of(code), type_of(code, len(places))
        for offset in range(0, size_of(access.code), size_of(code)):
            start, value = module.moved(self.memory, at, offset), "zeroinitializer"
            for lane, place in enumerate(places):
                loaded = module.load(one, self.memory, start, place, 1)
                inserted = f"insertelement {whole} {value}, {one} {loaded}, i32 {lane}"
                value = module.let(inserted) if len(places) > 1 else loaded
            parts.append(value)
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
