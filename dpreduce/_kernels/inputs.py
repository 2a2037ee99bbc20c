"""The code that hands a loader its arrays and words, and that turns a position into offsets."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dpreduce._core.codes import size_of
from dpreduce._kernels.expression import Expression, scalar
from dpreduce._kernels.ir import Module
from dpreduce._kernels.loader import BROADCAST, DENSE, POSITION, REVERSED, Loader
from dpreduce._kernels.structs import FRAME_BUFFERS, HOST_INPUTS

if TYPE_CHECKING:
    from dpreduce._kernels.specialisation import Constants


class Inputs:
    """Reads a function's argument %inputs. On the host that is a HostInputs. On a device it is the
    arrays' addresses, the words and the scalars, as `write_entry` leaves them."""

    def __init__(self, module: Module, loader: Loader, target: str) -> None:
        self.module, self.loader, self.target = module, loader, target

    def holds_positions(self, array: int) -> bool:
        return self.loader.arrays[array].code == POSITION

    def array(self, number: int) -> str:
        """An array's address. For positions that is the integer 0, so that an element's address
        is its value."""
        module, (generic, memory, *_) = self.module, self.module.dialect
        if self.holds_positions(number):
            return "0"
        if self.target == "host":
            place = number + FRAME_BUFFERS * bool(self.loader.frame)
            return module.load(
                memory, generic, "%inputs", HOST_INPUTS.offsets["arrays"] + 8 * place
            )
        if self.target == "simd":
            address = module.load("i64", generic, "%inputs", 8 * number)
            return module.let(f"inttoptr i64 {address} to {memory}")
        return module.load(memory, generic, "%inputs", 8 * number)

    def moved(self, array: int, address: str, distance: str) -> str:
        if self.holds_positions(array):
            return self.module.index("add", address, distance)
        return self.module.moved(self.module.dialect.memory, address, distance)

    def plus_jumps(self, offset: str, array: int, positions: Mapping[int, str]) -> str:
        """Adds what an array's seams move an element by, given each array of positions there."""
        module = self.module
        for seam in self.loader.seams_of(array):
            threshold, jump = (self.number(scalar(x, "i8")) for x in (seam.threshold, seam.jump))
            beyond = module.index("icmp sge", positions[seam.positions], threshold)
            offset = module.index("add", offset, module.choose(beyond, jump, 0))
        return offset

    def word(self, number: int) -> str:
        module, generic = self.module, self.module.dialect.generic
        if self.target == "host":
            words = module.load(generic, generic, "%inputs", HOST_INPUTS.offsets["words"])
            return module.load("i64", generic, words, 8 * number)
        return module.load("i64", generic, "%inputs", 8 * (len(self.loader.arrays) + number))

    def number(self, x: Expression) -> str:
        """The word of a parameter or a scalar."""
        module, generic = self.module, self.module.dialect.generic
        if x.operation == "parameter":
            return self.word(x.detail)
        if self.target != "host":
            return self.word(self.loader.word_count + x.detail)
        scalars = module.load(generic, generic, "%inputs", HOST_INPUTS.offsets["scalars"])
        return module.load("i64", generic, scalars, 8 * x.detail, 1)

    def line_stride(self, array: int) -> str | int:
        return self._stride(array, self.loader.arrays[array].step, self.loader.line_stride(array))

    def run_stride(self, array: int) -> str | int:
        return self._stride(array, self.loader.arrays[array].down, self.loader.run_stride(array))

    def _stride(self, array: int, step: str, word: int) -> str | int:
        sign = {DENSE: 1, REVERSED: -1, BROADCAST: 0}.get(step)
        return self.word(word) if sign is None else sign * size_of(self.loader.arrays[array].code)

    def _dim_stride(self, dim: int, array: int) -> str | int:
        """A framed kernel on a GPU seeks every sample, so a stride that is known pays there."""
        is_line = not dim and self.loader.frame and self.target not in ("host", "simd")
        return self.line_stride(array) if is_line else self.word(self.loader.stride(dim, array))

    def samples_in(self, distance: str) -> str:
        return self.module.index("lshr", distance, self.loader.unit.bit_length() - 1)

    def _quotient(self, sample: str, dim: int) -> str:
        module, place = self.module, self.loader.inverse(dim)
        factors = module.index("shl", sample, 1), self.word(place)
        wide = ", ".join(module.let(f"zext i64 {x} to i128") for x in factors)
        upper = module.let(f"lshr i128 {module.let(f'mul i128 {wide}')}, 64")
        return module.index("lshr", module.let(f"trunc i128 {upper} to i64"), self.word(place + 1))

    def seek(self, sample: str) -> tuple[list[str], list[str]]:
        """A sample's index along each dimension, and its offset in each array."""
        module, loader, indices = self.module, self.loader, []
        for dim in range(loader.rank - 1):
            size = self.word(loader.size(dim))
            whole = (
                self._quotient(sample, dim)
                if loader.has_inverses
                else module.index("udiv", sample, size)
            )
            indices.append(module.index("sub", sample, module.index("mul", whole, size)))
            sample = whole
        indices.append(sample)
        offsets = [
            self.word(loader.start(k)) if self.holds_positions(k) else "0"
            for k in range(len(loader.arrays))
        ]
        for dim, index in enumerate(indices):
            offsets = [
                module.plus_product(offset, index, self._dim_stride(dim, array))
                for array, offset in enumerate(offsets)
            ]
        return indices, offsets


def write_entry(
    module: Module, loader: Loader, target: str, name: str, constants: "Constants"
) -> None:
    """The kernel around a DPREDUCE_BODY. Its arguments are those of a ready-made kernel, with a
    pointer and a shift for each array, and then the loader's words. A frame's buffers come
    before the arrays."""
    generic, memory, convention, kernel_convention, *_ = module.dialect
    count, simd = len(loader.arrays), target == "simd"
    given, work_bytes = loader.argument_words(on_cpu=simd), loader.work_bytes(on_cpu=simd)
    own = FRAME_BUFFERS * bool(loader.frame)
    pointers = [f"%array{k}" for k in range(own + count)]
    pointers += "%out", "%partials", "%zeroed", "%table"
    shifts, work, words = (
        f"ptr byval({{[{size} x i64]}}) align 8"
        for size in (own + count + 1 + loader.scalars, work_bytes // 8, given)
    )
    arguments = [*(f"{memory} {x}" for x in pointers), f"{shifts} %shifts", f"{work} %work"]
    parameters = ", ".join([*[generic] * 5, work, "i32", *[generic] * own])
    module.declare(f"declare {convention} void @{name}({parameters})")
    required = ""
    if target != "ptx":
        required = "!reqd_work_group_size !0" if simd else "!intel_reqd_sub_group_size !0"
        module.declare("!0 = !{i32 1, i32 1, i32 1}" if simd else "!0 = !{i32 16}")

    def as_generic(kind: str, pointer: str) -> str:
        cast = (
            pointer
            if kind == generic
            else module.let(f"addrspacecast {kind} {pointer} to {generic}")
        )
        return f"{generic} {cast}"

    head = f"{kernel_convention} void @__sycl_kernel_{name}({', '.join(arguments)}, {words} %words)"
    with module.function(f"{head} {required}"):
        inputs = module.let(f"alloca [{count + loader.word_count + loader.scalars} x i64], align 8")
        for k in range(own + count + 1):
            pointers[k] = module.moved(
                memory, pointers[k], module.load("i64", "ptr", "%shifts", 8 * k)
            )
        frame, pointers = pointers[:own], pointers[own:]
        for k in range(count):
            # A CPU's loader is not inlined, and SPIR-V wants one type for all that stays in memory.
            address = f"{memory} {pointers[k]}"
            if simd:
                address = f"i64 {module.let(f'ptrtoint {address} to i64')}"
            module.store(address, "ptr", inputs, 8 * k)
        for k in range(loader.word_count):
            place = ("ptr", "%words", 8 * k)
            if k >= given:
                place = (memory, "%table", 8 * (loader.table_start + k - given))
            module.store(f"i64 {module.load('i64', *place)}", "ptr", inputs, 8 * (count + k))
        for k in range(loader.scalars):
            word = module.load("i64", "ptr", "%shifts", 8 * (own + count + 1 + k))
            module.store(f"i64 {word}", "ptr", inputs, 8 * (count + loader.word_count + k))
        passed = [as_generic("ptr", inputs), *(as_generic(memory, x) for x in pointers[count:])]
        passed += (
            f"{work} {_with_constants(module, work_bytes, constants)}",
            f"i32 {target in ('xe', 'ptx'):d}",
        )
        passed += [as_generic(memory, x) for x in frame]
        module.do(f"call {convention} void @{name}({', '.join(passed)})")
        module.do("ret void")


def _with_constants(module: Module, work_bytes: int, constants: "Constants") -> str:
    """A copy of the argument %work in which the link can see these values. It then drops the code
    that they rule out."""
    if not constants:
        return "%work"
    copy = module.let(f"alloca {{[{work_bytes // 8} x i64]}}, align 8")
    module.declare("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)")
    ends = f"ptr align 8 {copy}, ptr align 8 %work"
    module.do(f"call void @llvm.memcpy.p0.p0.i64({ends}, i64 {work_bytes}, i1 false)")
    for offset, size, value in constants:
        module.store(f"i{8 * size} {value}", "ptr", copy, offset, size)
    return copy
