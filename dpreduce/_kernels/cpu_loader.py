"""Generates a CPU's loader: LoadRows in loader.hpp."""

import functools

from dpreduce._core.codes import COMPLEX, part_of, size_of
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, DENSE, REVERSED, Loader
from dpreduce._kernels.structs import PLANE_PITCH

NAME = "dpreduce_load_rows"
VECTOR_BYTES, SPIRV_LANES = 64, 16
# The SPIR-V back end cannot emit llvm.prefetch, which a CPU device's compiler knows by name. So it
# emits a call of this function, which is then renamed.
PREFETCH_STAND_IN, PREFETCH = "llvm_prefetch_p1", "llvm.prefetch.p1"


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
        widest = max(loader.unit, *(size_of(part_of(array.code)) for array in loader.arrays))
        self.lanes = min(VECTOR_BYTES // widest, SPIRV_LANES if module.dialect.is_spirv else 64)
        # Read here, since the compiler does not move a load out of a loop that stores.
        self.starts = [inputs.array(k) for k in range(len(loader.arrays))]
        self.strides = [inputs.line_stride(k) for k in range(len(loader.arrays))]
        self.parameters = [inputs.word(k) for k in range(loader.parameters)]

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
                    done.step = self._lines(indices, offsets, ahead, left, out)

    def _lines(
        self, indices: list[str], offsets: list[str], ahead: list[str], left: str, out: str
    ) -> str:
        """The rest of a line, or as many whole ones as follow each other. Returns their samples."""
        module, loader = self.module, self.loader
        size, height = (self.inputs.word(loader.size(dim)) for dim in (0, 1))
        pitches = [self.inputs.word(loader.stride(1, k)) for k in range(len(offsets))]
        length = module.lesser(left, module.index("sub", size, indices[0]))
        following = module.lesser(
            module.index("udiv", left, size), module.index("sub", height, indices[1])
        )
        lines = module.choose(module.index("icmp eq", length, size), following, 1)
        out_pitch = module.index("mul", length, loader.unit)
        with module.loop(lines) as line:
            starts = [
                module.plus_product(offset, line.index, pitch)
                for offset, pitch in zip(offsets, pitches, strict=True)
            ]
            self._line(starts, ahead, length, module.plus_product(out, line.index, out_pitch))
        return module.index("mul", lines, length)

    def _line(self, offsets: list[str], ahead: list[str], length: str, out: str) -> None:
        module, lanes = self.module, self.lanes
        starts = [
            module.moved(self.memory, *pair) for pair in zip(self.starts, offsets, strict=True)
        ]
        to = module.moved(self.generic, "%planes", out)
        last = module.index("sub", length, lanes)
        with module.when(module.index("icmp sge", last, 0)), module.loop(length, lanes) as vector:
            # The last vector overlaps its neighbour, and not the end.
            self._samples(starts, ahead, to, module.lesser(vector.index, last), lanes)
        with module.when(module.index("icmp slt", last, 0)), module.loop(length) as single:
            self._samples(starts, ahead, to, single.index, 1)

    def _samples(
        self, starts: list[str], ahead: list[str], to: str, index: str, lanes: int
    ) -> None:
        module, loader = self.module, self.loader

        @functools.cache
        def parts(array: int) -> list[str]:
            at = module.moved(
                self.memory, starts[array], module.index("mul", index, self.strides[array])
            )
            if lanes > 1 and loader.arrays[array].step in (DENSE, REVERSED):
                self._prefetch(at, ahead[array], lanes * size_of(loader.arrays[array].code))
                return self._vectors(array, at, lanes)
            return self._gathered(array, at, lanes)

        evaluate = Evaluation(
            module,
            lanes,
            loader.arrays,
            lambda k, part: parts(k)[part],
            self.parameters.__getitem__,
        )
        values = [f"{type_of(part.code, lanes)} {evaluate(part)}" for part in loader.parts]
        for plane, value in enumerate(values):
            offset = module.plus_product(plane * PLANE_PITCH, index, loader.unit)
            module.store(value, self.generic, to, offset, loader.unit)

    def _vectors(self, array: int, at: str, lanes: int) -> list[str]:
        module, access = self.module, self.loader.arrays[array]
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

    def _gathered(self, array: int, at: str, lanes: int) -> list[str]:
        module, access = self.module, self.loader.arrays[array]
        code, parts = stored_code(access), []
        for offset in range(0, size_of(access.code), size_of(code)):
            value = module.splat(
                module.load(type_of(code), self.memory, at, offset, 1), code, lanes
            )
            for lane in range(1, 1 if access.step == BROADCAST else lanes):
                place = module.plus_product(offset, lane, self.strides[array])
                one = f"{type_of(code)} {module.load(type_of(code), self.memory, at, place, 1)}"
                value = module.let(
                    f"insertelement {type_of(code, lanes)} {value}, {one}, i32 {lane}"
                )
            parts.append(value)
        return parts

    def _prefetch(self, at: str, ahead: str, size: int) -> None:
        """Into the second-level cache, as target::prefetch does."""
        module, dialect = self.module, self.module.dialect
        function = f"{dialect.convention} void @{PREFETCH_STAND_IN if dialect.is_spirv else 'llvm.prefetch.p0'}"
        module.declare(f"declare {function}({self.memory}, i32, i32, i32)")
        for line in range(0, size, 64):
            address = module.moved(self.memory, at, module.index("add", ahead, line))
            module.do(f"call {function}({self.memory} {address}, i32 0, i32 2, i32 1)")
