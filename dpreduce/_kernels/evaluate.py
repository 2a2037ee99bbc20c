"""Turns expressions into LLVM's instructions, on scalars or on vectors."""

from collections.abc import Callable, Sequence

from dpreduce._core.codes import BFLOAT, is_float, part_of, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import BOOL, Expression
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import Access

# For floats, signed integers and unsigned ones.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "differ": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "shift_left": (None, "shl", "shl"),
    "shift_right": (None, "ashr", "lshr"),
}


def stored_code(array: Access) -> str:
    """What a part of an element is loaded as. Floats that need no work stay floats."""
    part = part_of(array.code)
    return part if part in ("f4", "f8") and not array.swapped else f"u{size_of(part)}"


class Evaluation:
    """At one position, or at one for each lane. `stored` has the parts of each array's element."""

    def __init__(
        self,
        module: Module,
        lanes: int,
        arrays: Sequence[Access],
        stored: Sequence[Sequence[str]],
        word: Callable[[int], str],
    ) -> None:
        self.module, self.lanes, self.word = module, lanes, word
        self.arrays, self.stored = arrays, stored
        self.known: dict[Expression, str] = {}

    def __call__(self, x: Expression) -> str:
        if x not in self.known:
            self.known[x] = self._evaluate(x)
        return self.known[x]

    def _evaluate(self, x: Expression) -> str:
        module, lanes, kind = self.module, self.lanes, type_of(x.code, self.lanes)
        typed = [f"{type_of(operand.code, lanes)} {self(operand)}" for operand in x.operands]
        match x.operation, x.detail:
            case "element", (int(array), int(part)):
                return self(self._decoded(array, part))
            case "stored", (int(array), int(part)):
                stored = self.stored[array][part]
                swaps = self.arrays[array].swapped
                return module.intrinsic("bswap", x.code, lanes, stored) if swaps else stored
            case "constant", int(bits):
                return self._uniform(str(bits), x.code)
            case "parameter", int(index):
                return self._uniform(self.word(index), x.code)
            case "select", _:
                return module.let(f"select {', '.join(typed)}")
            case "negate", _:
                return module.let(f"fneg {typed[0]}")
            case "square_root", _:
                return module.intrinsic("sqrt", x.code, lanes, self(x.operands[0]))
            case "reinterpret", _:
                return self._changed("bitcast", x)
            case "convert", _:
                return self._converted(x)
        code = x.operands[0].code
        instruction = _INSTRUCTIONS[x.operation][
            0 if is_float(code) else 1 if code[0] == "i" else 2
        ]
        if instruction is None:
            raise TypeError(f"{x.operation} takes no {kind}")
        return module.let(f"{instruction} {typed[0]}, {self(x.operands[1])}")

    def _decoded(self, array: int, part: int) -> Expression:
        code = part_of(self.arrays[array].code)
        stored = Expression("stored", stored_code(self.arrays[array]), detail=(array, part))
        if code == BOOL:
            return ex.differ(stored, 0)
        if code == BFLOAT:
            return ex.reinterpret(ex.shift_left(ex.cast(stored, "u4"), 16), "f4")
        if code == "f2" and not self.module.dialect.converts_halves:
            return ex.from_half_bits(stored)
        value = ex.reinterpret(stored, code)
        return ex.cast(value, "f4") if code == "f2" else value

    def _uniform(self, word: str, code: str) -> str:
        """The low bits of a word, in every lane."""
        bits = "i1" if code == BOOL else f"i{8 * size_of(code)}"
        value = word if bits == "i64" else self.module.let(f"trunc i64 {word} to {bits}")
        if is_float(code):
            value = self.module.let(f"bitcast {bits} {value} to {type_of(code)}")
        return self.module.splat(value, code, self.lanes)

    def _converted(self, x: Expression) -> str:
        (operand,) = x.operands
        signed, wider = operand.code[0] == "i", size_of(x.code) > size_of(operand.code)
        if operand.code == BOOL:
            return self(ex.select(operand, ex.constant(1, x.code), 0))
        if is_float(operand.code):
            return self._changed("fpext" if wider else "fptrunc", x)
        if not is_float(x.code):
            return self._changed("trunc" if not wider else "sext" if signed else "zext", x)
        if self.module.dialect.is_spirv and self.lanes > 1 and x.code == "f8":
            return self(_as_double(operand)) if operand.code != "i4" else self._changed("sitofp", x)
        return self._changed("sitofp" if signed else "uitofp", x)

    def _changed(self, instruction: str, x: Expression) -> str:
        (operand,) = x.operands
        before, after = type_of(operand.code, self.lanes), type_of(x.code, self.lanes)
        if before == after:
            return self(operand)
        return self.module.let(f"{instruction} {before} {self(operand)} to {after}")


def _as_double(x: Expression) -> Expression:
    """A CPU device calls a library for each lane of any integer but an int32."""
    if size_of(x.code) < 4:
        return ex.cast(ex.cast(x, "i4"), "f8")

    def exact(small: Expression) -> Expression:
        biased = ex.add(ex.cast(small, "u8"), ex.bits_of(1.5 * 2.0**52, "f8"))
        return ex.subtract(ex.reinterpret(biased, "f8"), 1.5 * 2.0**52)

    if x.code == "u4":
        return exact(x)
    high, low = exact(ex.shift_right(x, 32)), exact(ex.bit_and(x, 0xFFFFFFFF))
    return ex.add(ex.multiply(high, 2.0**32), low)
