"""Routines: generated code with loops and addresses of its own, which runs in a map's kernel.

A loader computes each position by itself. A routine is called once for each job instead, and may
keep a state in memory as it goes.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from dpreduce._core.codes import size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.expression import Expression, Operand
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import literal, type_of


class Routine(Hashable, Protocol):
    """Generated code with its own loops and addresses, which a map's loader runs for each job."""

    @property
    def lanes(self) -> int: ...

    def write(self, code: "Writer", job: Expression) -> None: ...


@dataclass
class Turn:
    """One turn of a loop. The body replaces `carried`, which after the loop has the last values."""

    index: Expression
    carried: Sequence[Expression]


def write_routine(inputs: Inputs, routine: Routine, job: str) -> None:
    routine.write(Writer(inputs, routine.lanes), _value(job, "i8", False))


def _value(name: str, code: str, is_vector: bool) -> Expression:
    return Expression("value", code, detail=(name, is_vector))


def _is_vector(x: Expression) -> bool:
    return any(y.operation == "value" and y.detail[1] for y in ex.in_order([x]))


class _Evaluation(Evaluation):
    def _evaluate(self, x: Expression) -> str:
        module = self.module
        if x.operation == "value":
            name, is_vector = x.detail
            return str(name) if is_vector else module.splat(name, x.code, self.lanes)
        if x.operation == "select" and self.lanes == 1 and not module.dialect.kernel_convention:
            # LLVM would turn it into a branch, which the data make the processor mispredict.
            typed = ", ".join(f"{type_of(y.code)} {self.known[y]}" for y in x.operands)
            return module.let(f"select {typed}, !unpredictable !{{}}")
        return super()._evaluate(x)


class Writer:
    """Statements over expressions, with offsets in bytes. A value has a lane for each of the job's
    tasks only if it comes from `lane_numbers`, `load_lanes` or `spread`."""

    def __init__(self, inputs: Inputs, lanes: int) -> None:
        self._inputs, self._module, self.lanes = inputs, inputs.module, lanes
        self._arrays = [inputs.array(k) for k in range(len(inputs.loader.arrays))]
        self._memory = inputs.module.dialect.memory

    def parameters(self) -> list[Expression]:
        numbers = range(self._inputs.loader.parameters)
        return [_value(self._inputs.word(k), "i8", False) for k in numbers]

    def lane_numbers(self) -> Expression:
        numbers = literal("i8", range(self.lanes)) if self.lanes > 1 else "0"
        return _value(numbers, "i8", self.lanes > 1)

    def let(self, x: Expression) -> Expression:
        """Computes it here, once. Otherwise each statement computes its expressions anew."""
        return self.spread(x) if _is_vector(x) else _value(self._name(x, 1), x.code, False)

    def spread(self, x: Expression) -> Expression:
        return _value(self._name(x, self.lanes), x.code, self.lanes > 1)

    def load(self, array: int, offset: Expression, code: str, aligned: bool = True) -> Expression:
        module, align = self._module, size_of(code) if aligned else 1
        loaded = [
            module.load(type_of(code), self._memory, self._arrays[array], at, align)
            for at in self._each_lane(offset, self._lanes_of(offset))
        ]
        return _value(module.vector(loaded, code, len(loaded)), code, len(loaded) > 1)

    def store(self, array: int, offset: Expression, x: Expression, aligned: bool = True) -> None:
        lanes, align = self._lanes_of(offset), size_of(x.code) if aligned else 1
        for at, own in zip(self._each_lane(offset, lanes), self._each_lane(x, lanes), strict=True):
            typed = f"{type_of(x.code)} {own}"
            self._module.store(typed, self._memory, self._arrays[array], at, align)

    def load_lanes(self, array: int, offset: Expression, code: str) -> Expression:
        """Neighbouring values, one for each lane."""
        place = self._memory, self._arrays[array], self._name(offset, 1), size_of(code)
        return _value(self._module.load(type_of(code, self.lanes), *place), code, self.lanes > 1)

    def store_lanes(self, array: int, offset: Expression, x: Expression) -> None:
        place = self._memory, self._arrays[array], self._name(offset, 1), size_of(x.code)
        self._module.store(f"{type_of(x.code, self.lanes)} {self._name(x, self.lanes)}", *place)

    def of_element(self, offset: Expression, formula: Expression) -> Expression:
        """A formula of the first array's element, which may be of any real type."""
        arrays, lanes = self._inputs.loader.arrays, self._lanes_of(offset)
        stored = self.load(0, offset, stored_code(arrays[0]), arrays[0].aligned).detail[0]
        evaluate = _Evaluation(self._module, lanes, arrays, [[stored]], self._inputs.number)
        return _value(evaluate(formula), formula.code, lanes > 1)

    @contextmanager
    def loop(self, count: Expression, *carried: Expression) -> Iterator[Turn]:
        """Writes a loop of `count` turns, whose body runs once even if `count` is zero."""
        with self._loop(self._name(count, 1), carried, None) as turn:
            yield turn

    @contextmanager
    def until(self, is_done: Callable[..., Expression], *carried: Expression) -> Iterator[Turn]:
        """The test takes the carried values, after each turn."""
        with self._loop("1", carried, is_done) as turn:
            yield turn

    @contextmanager
    def when(self, test: Expression) -> Iterator[None]:
        with self._module.when(self._name(test, 1)):
            yield

    def replaced_when(
        self,
        test: Expression,
        usual: Sequence[Expression],
        special: Callable[[], Sequence[Expression]],
    ) -> list[Expression]:
        """The usual values, or the special ones if the test holds. None of them may have lanes."""
        names = self._module.replaced_when(
            self._name(test, 1),
            [type_of(x.code) for x in usual],
            [self._name(x, 1) for x in usual],
            lambda: [self._name(x, 1) for x in special()],
        )
        return [_value(name, x.code, False) for name, x in zip(names, usual, strict=True)]

    @contextmanager
    def _loop(
        self, end: str, carried: Sequence[Expression], is_done: Callable[..., Expression] | None
    ) -> Iterator[Turn]:
        lanes = [self._lanes_of(x) for x in carried]
        kinds = [type_of(x.code, n) for x, n in zip(carried, lanes, strict=True)]

        def values(names: Sequence[str]) -> list[Expression]:
            return [_value(names[k], x.code, lanes[k] > 1) for k, x in enumerate(carried)]

        with self._module.loop(end, 1, kinds, list(map(self._name, carried, lanes))) as loop:
            yield (turn := Turn(_value(loop.index, "i8", False), values(loop.carried)))
            loop.carried = list(map(self._name, turn.carried, lanes))
            turn.carried = values(loop.carried)
            if is_done:
                loop.step = self._name(ex.cast(is_done(*turn.carried), "i8"), 1)

    def _lanes_of(self, x: Expression) -> int:
        return self.lanes if _is_vector(x) else 1

    def _name(self, x: Expression, lanes: int) -> str:
        return _Evaluation(self._module, lanes, (), (), self._inputs.number)(x)

    def _each_lane(self, x: Expression, lanes: int) -> list[str]:
        name = self._name(x, lanes)
        return [self._module.lane(name, x.code, lanes, lane) for lane in range(lanes)]


def index(number: Operand) -> Expression:
    return ex.cast(number, "i8") if isinstance(number, Expression) else ex.constant(number, "i8")
