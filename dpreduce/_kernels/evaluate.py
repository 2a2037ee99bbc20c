"""Turns expressions into LLVM's instructions, on scalars or on vectors."""

import copy
from collections.abc import Callable, Sequence

from dpreduce._core.codes import BFLOAT, is_float, part_of, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import BOOL, Expression
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import POSITION, Access

# For floats, signed integers and unsigned ones.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "remainder": (None, "srem", "urem"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "differ": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "at_most": ("fcmp ole", "icmp sle", "icmp ule"),
    "xor": (None, "xor", "xor"),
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
    """At one position, or at one for each lane. `stored` has the parts of each array's element, and
    `word` gives the bits of a parameter or a scalar. An array of positions has the first lane's
    position, and then a vector of each lane's distance from that."""

    def __init__(
        self,
        module: Module,
        lanes: int,
        arrays: Sequence[Access],
        stored: Sequence[Sequence[str]],
        word: Callable[[Expression], str],
    ) -> None:
        self.module, self.lanes, self.word = module, lanes, word
        self.arrays, self.stored = arrays, stored
        self.known: dict[Expression, str] = {}

    def __call__(self, root: Expression) -> str:
        pending, known = [root], self.known  # an expression can be too deep for recursion
        while pending:
            x = pending[-1]
            if missing := [operand for operand in self._needed(x) if operand not in known]:
                pending += reversed(missing)
            elif pending.pop() not in known:
                known[x] = self._evaluate(x)
        return known[root]

    def by_a_call(self, roots: Sequence[Expression]) -> list[str]:
        """Their values, from a function of their own. Inlined, a rare way would be as long as the
        usual one, and would keep that one's intermediate values in registers."""
        given = [x for x in ex.leaves_of(roots, self.known) if x.operation != "constant"]
        bodies = ex.substituted(roots, dict(zip(given, ex.arguments_for(given), strict=True)))
        twin = copy.copy(self)
        twin.known = dict(self.known)
        return self._called(bodies, given, list(map(twin, given)))

    def _called(
        self, bodies: tuple[Expression, ...], operands: Sequence[Expression], values: Sequence[str]
    ) -> list[str]:
        """The bodies' arguments stand for these operands."""
        module, lanes, key = self.module, self.lanes, (bodies, self.lanes)
        kinds = [type_of(x.code, lanes) for x in bodies]
        kind = kinds[0] if len(kinds) == 1 else f"{{{', '.join(kinds)}}}"
        returning = f"{module.dialect.convention} {kind}"

        def listed(names: Sequence[str]) -> str:
            pairs = zip(operands, names, strict=True)
            return ", ".join(f"{type_of(x.code, lanes)} {name}" for x, name in pairs)

        if key not in module.subroutines:
            name = module.subroutines[key] = f"@rare{len(module.subroutines)}"
            names = [f"%argument{k}" for k in range(len(operands))]
            head = f"internal {returning} {name}({listed(names)}) noinline nounwind"
            with module.aside(), module.function(head):
                results = list(map(self._inside(operands, names), bodies))
                whole = results[0] if len(kinds) == 1 else "undef"
                for k, result in enumerate(results if len(kinds) > 1 else ()):
                    whole = module.let(f"insertvalue {kind} {whole}, {kinds[k]} {result}, {k}")
                module.do(f"ret {kind} {whole}")
        found = module.let(f"call {returning} {module.subroutines[key]}({listed(values)})")
        if len(kinds) == 1:
            return [found]
        return [module.let(f"extractvalue {kind} {found}, {k}") for k in range(len(kinds))]

    def _needed(self, x: Expression) -> tuple[Expression, ...]:
        if x.operation == "on_nvidia":
            return (x.operands[not self.module.dialect.is_ptx],)
        return x.operands[:1] if x.operation == "hopefully" else x.operands

    def _evaluate(self, x: Expression) -> str:
        module, lanes, kind = self.module, self.lanes, type_of(x.code, self.lanes)
        values = [self.known[operand] for operand in self._needed(x)]
        typed = [f"{type_of(y.code, lanes)} {self.known[y]}" for y in self._needed(x)]
        match x.operation, x.detail:
            case "element", (int(array), _) if self._is_position(x):
                return self._position(array, x.code)
            case "element", (int(array), int(part)):
                return self(self._decoded(array, part))
            case "stored", (int(array), int(part)):
                stored = self.stored[array][part]
                swaps = self.arrays[array].swapped
                return module.intrinsic("bswap", x.code, lanes, stored) if swaps else stored
            case "constant", int(bits):
                return self._uniform(str(bits), x.code)
            case "parameter" | "scalar", _:
                return self._uniform(self.word(x), x.code)
            case "on_nvidia" | "hopefully", _:
                return values[0]
            case "rarely", _:
                return self._rarely(x, values, typed)
            case "repeated", _:
                return self._repeated(x, values)
            case "select", _:
                return module.let(f"select {', '.join(typed)}")
            case "negate", _:
                return module.let(f"fneg {typed[0]}")
            case "intrinsic", str(name):
                return module.intrinsic(name, x.code, lanes, *values)
            case "ptx_instruction", str(name):
                places = ", ".join(f"${k}" for k in range(1 + len(values)))
                text = f'"{name} {places};", "=f{",f" * len(values)}"'
                return module.let(f"call {kind} asm {text}({', '.join(typed)}) nounwind readnone")
            case "half_bits", _ if not module.dialect.converts_halves:
                return self(ex.to_half_bits(x.operands[0]))
            case "half_bits", _:
                return self(ex.reinterpret(ex.cast(x.operands[0], "f2"), "u2"))
            case "from_half_bits", _ if not module.dialect.converts_halves:
                return self(ex.from_half_bits(x.operands[0]))
            case "from_half_bits", _:
                return self(ex.cast(ex.reinterpret(x.operands[0], "f2"), "f4"))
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
        return module.let(f"{instruction} {typed[0]}, {values[1]}")

    def _inside(self, x: Sequence[Expression], values: Sequence[str]) -> "Evaluation":
        """For a body, whose arguments stand for these operands."""
        inner = Evaluation(self.module, self.lanes, (), (), self.word)
        inner.known = dict(zip(ex.arguments_for(x), values, strict=True))
        return inner

    def _rarely(self, x: Expression, values: list[str], typed: list[str]) -> str:
        module, lanes, kind = self.module, self.lanes, type_of(x.code, self.lanes)

        def special() -> list[str]:
            (found,) = self._called((x.detail,), x.operands[2:], values[2:])
            return [module.let(f"select {typed[0]}, {kind} {found}, {typed[1]}")]

        test = module.any_lane(values[0], lanes)
        return module.replaced_when(test, [kind], [values[1]], special)[0]

    def _repeated(self, x: Expression, values: list[str]) -> str:
        test, step = x.detail

        def once(value: str) -> tuple[str, str]:
            inner = self._inside(x.operands, [value, *values[1:]])
            following = inner(ex.select(test, step, ex.arguments_for(x.operands)[0]))
            return following, self.module.any_lane(inner(test), self.lanes)

        return self.module.stepped(type_of(x.code, self.lanes), values[0], once)

    def _is_position(self, x: Expression) -> bool:
        return x.operation == "element" and self.arrays[x.detail[0]].code == POSITION

    def _position(self, array: int, code: str) -> str:
        """A narrow type is added up as such, since narrowing a vector is slow."""
        first, kind = self._uniform(self.stored[array][0], code), type_of(code, self.lanes)
        if self.lanes == 1:
            return first
        distances, wide = self.stored[array][1], type_of("i8", self.lanes)
        if kind != wide:
            distances = self.module.let(f"trunc {wide} {distances} to {kind}")
        return self.module.let(f"add {kind} {first}, {distances}")

    def _decoded(self, array: int, part: int) -> Expression:
        code = part_of(self.arrays[array].code)
        stored = Expression("stored", stored_code(self.arrays[array]), detail=(array, part))
        if code == BOOL:
            return ex.differ(stored, 0)
        if code == BFLOAT:
            return ex.reinterpret(ex.shift_left(ex.cast(stored, "u4"), 16), "f4")
        if code == "f2":
            return Expression("from_half_bits", "f4", (stored,))
        return ex.reinterpret(stored, code)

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
        if is_float(operand.code) and not is_float(x.code):
            return self._changed("fptosi", x)
        if is_float(operand.code):
            return self._changed("fpext" if wider else "fptrunc", x)
        if not is_float(x.code) and self._is_position(operand):
            return self._position(operand.detail[0], x.code)
        is_padded = wider and not signed and not is_float(x.code)
        if is_padded and self.module.dialect.is_spirv and size_of(operand.code) < 4:
            # LLVM's back end merges such a zext with an earlier trunc, into an invalid instruction.
            extended = ex.cast(ex.cast(operand, f"i{size_of(operand.code)}"), x.code)
            return self(extended & (1 << 8 * size_of(operand.code)) - 1)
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
