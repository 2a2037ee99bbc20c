"""Writes LLVM's assembly. llvmlite's builder takes longer to import than a loader to compile."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from dpreduce._core.codes import is_float, size_of


class Dialect(NamedTuple):
    """How a target's functions and pointers are spelled."""

    generic: str = "ptr"  # a pointer of the C++ code
    memory: str = "ptr"  # one into an array
    convention: str = ""
    kernel_convention: str = ""
    converts_halves: bool = True
    is_spirv: bool = False
    is_ptx: bool = False


HOST = Dialect()
PTX = Dialect("ptr", "ptr addrspace(1)", "", "ptx_kernel", is_ptx=True)
SPIRV = Dialect("ptr addrspace(4)", "ptr addrspace(1)", "spir_func", "spir_kernel", is_spirv=True)


def type_of(code: str, lanes: int = 1) -> str:
    scalar = {"b1": "i1", "f2": "half", "f4": "float", "f8": "double"}.get(code)
    scalar = scalar or f"i{8 * size_of(code)}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def literal(code: str, lanes: Iterable[int]) -> str:
    """A vector of constant integers."""
    return f"<{', '.join(f'{type_of(code)} {lane}' for lane in lanes)}>"


def suffix_of(code: str, lanes: int) -> str:
    """As an intrinsic's name has it."""
    return f"v{lanes}" * (lanes > 1) + f"{'f' if is_float(code) else 'i'}{8 * size_of(code)}"


class Module:
    """Values are their names, or literals. Integers are 64 bits wide unless a type is given."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.block = dialect, ""
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._numbers = itertools.count()
        self.subroutines: dict[Hashable, str] = {}  # their names

    def __str__(self) -> str:
        return "\n".join([*self._declarations, *self._lines, ""])

    def declare(self, line: str) -> None:
        self._declarations[line] = None

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def index(self, operation: str, a: str | int, b: str | int) -> str:
        return self.let(f"{operation} i64 {a}, {b}")

    def plus_product(self, start: str | int, a: str | int, b: str | int) -> str:
        return self.index("add", start, self.index("mul", a, b))

    def choose(self, test: str, a: str | int, b: str | int) -> str:
        return self.let(f"select i1 {test}, i64 {a}, i64 {b}")

    def lesser(self, a: str | int, b: str | int) -> str:
        return self.choose(self.index("icmp slt", a, b), a, b)

    def moved(self, kind: str, pointer: str, offset: str | int) -> str:
        return self.let(f"getelementptr i8, {kind} {pointer}, i64 {offset}")

    def load(self, loaded: str, kind: str, pointer: str, offset: str | int, align: int = 8) -> str:
        return self.let(f"load {loaded}, {kind} {self.moved(kind, pointer, offset)}, align {align}")

    def store(self, value: str, kind: str, pointer: str, offset: str | int, align: int = 8) -> None:
        self.do(f"store {value}, {kind} {self.moved(kind, pointer, offset)}, align {align}")

    def intrinsic(self, name: str, code: str, lanes: int, *operands: str) -> str:
        kind, function = type_of(code, lanes), f"@llvm.{name}"
        function += "" if name.startswith("nvvm") else f".{suffix_of(code, lanes)}"
        self.declare(f"declare {kind} {function}({', '.join([kind] * len(operands))})")
        return self.let(f"call {kind} {function}({', '.join(f'{kind} {x}' for x in operands)})")

    def any_lane(self, tests: str, lanes: int) -> str:
        if lanes == 1:
            return tests
        if not self.dialect.is_spirv:
            packed = self.let(f"bitcast <{lanes} x i1> {tests} to i{lanes}")
            return self.let(f"icmp ne i{lanes} {packed}, 0")
        # SPIR-V cannot pack booleans.
        kind = type_of("u4", lanes)
        found = self.let(f"sext <{lanes} x i1> {tests} to {kind}")
        for distance in (1 << k for k in range(lanes.bit_length() - 1)):
            other = self.shuffle(kind, found, found, [lane ^ distance for lane in range(lanes)])
            found = self.let(f"or {kind} {found}, {other}")
        return self.let(f"icmp ne i32 {self.lane(found, 'u4', lanes, 0)}, 0")

    def shuffle(self, kind: str, a: str, b: str, lanes: list[int]) -> str:
        picks = f"<{len(lanes)} x i32> {literal('i4', lanes)}"
        return self.let(f"shufflevector {kind} {a}, {kind} {b}, {picks}")

    def vector(self, values: Sequence[str], code: str, lanes: int) -> str:
        """A vector whose first lanes have these values."""
        if lanes == 1:
            return values[0]
        kind, found = type_of(code, lanes), "zeroinitializer"
        for lane, value in enumerate(values):
            found = self.let(f"insertelement {kind} {found}, {type_of(code)} {value}, i32 {lane}")
        return found

    def lane(self, vector: str, code: str, lanes: int, lane: int | str) -> str:
        if lanes == 1:
            return vector
        return self.let(f"extractelement {type_of(code, lanes)} {vector}, i32 {lane}")

    def splat(self, value: str, code: str, lanes: int) -> str:
        first = self.vector([value], code, lanes)
        return self.shuffle(type_of(code, lanes), first, first, [0] * lanes) if lanes > 1 else first

    @contextmanager
    def function(self, head: str) -> Iterator[None]:
        self.do(f"define {head} {{")
        self._enter(self._label())
        yield
        self.do("}")

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For a function that is written in the midst of another."""
        lines, block, self._lines = self._lines, self.block, []
        yield
        self._lines, self.block = self._lines + lines, block

    def replaced_when(
        self, test: str, kinds: list[str], usual: list[str], special: Callable[[], list[str]]
    ) -> list[str]:
        before = self.block
        with self.when(test):
            values, inside = special(), self.block
        return [
            self.let(f"phi {kind} [{old}, %{before}], [{new}, %{inside}]")
            for kind, old, new in zip(kinds, usual, values, strict=True)
        ]

    def stepped(self, kind: str, start: str, step: Callable[[str], tuple[str, str]]) -> str:
        """`step` gives the next value, and whether to go on."""
        before, body, latch, after = self.block, self._label(), self._label(), self._label()
        self.do(f"br label %{body}")
        self._enter(body)
        value, more = step(self.let(f"phi {kind} [{start}, %{before}], [%{body}.next, %{latch}]"))
        last = self.block
        self.do(f"br label %{latch}")
        self._enter(latch)
        self.do(f"%{body}.next = phi {kind} [{value}, %{last}]")
        self.do(f"br i1 {more}, label %{body}, label %{after}")
        self._enter(after)
        return value

    @contextmanager
    def when(self, test: str) -> Iterator[None]:
        body, after = self._label(), self._label()
        self.do(f"br i1 {test}, label %{body}, label %{after}")
        self._enter(body)
        yield
        self.do(f"br label %{after}")
        self._enter(after)

    @contextmanager
    def loop(
        self,
        end: str | int,
        step: str | int = 1,
        carried: Sequence[str] = (),
        first: Sequence[str] = (),
    ) -> Iterator["Loop"]:
        """From zero, while below `end`, but at least once. The body may set the step, and hands
        values of the `carried` types to its next turn. Those start as `first`, or as zeros."""
        before, body, latch, after = self.block, self._label(), self._label(), self._label()
        self.do(f"br label %{body}")
        self._enter(body)
        index = self.let(f"phi i64 [0, %{before}], [%{body}.next, %{latch}]")
        first = first or ["zeroinitializer"] * len(carried)
        values = [
            self.let(f"phi {kind} [{first[k]}, %{before}], [%{body}.carried{k}, %{latch}]")
            for k, kind in enumerate(carried)
        ]
        yield (loop := Loop(index, step, values))
        last = self.block
        self.do(f"br label %{latch}")
        self._enter(latch)
        for k, (kind, value) in enumerate(zip(carried, loop.carried, strict=True)):
            self.do(f"%{body}.carried{k} = phi {kind} [{value}, %{last}]")
        self.do(f"%{body}.next = add i64 {loop.index}, {loop.step}")
        more = self.index("icmp slt", f"%{body}.next", end)
        self.do(f"br i1 {more}, label %{body}, label %{after}")
        self._enter(after)

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _enter(self, block: str) -> None:
        self.do(f"{block}:")
        self.block = block


class Loop:
    def __init__(self, index: str, step: str | int, carried: list[str]) -> None:
        self.index, self.step, self.carried = index, step, carried
