"""Operator: how two states merge, as the user writes it."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from dpreduce._core.dtypes import dtype_of, name_of
from dpreduce._core.help import documented
from dpreduce._functions.formula import MOST_NUMBERS, Formula, Recordable
from dpreduce._recording import formulas
from dpreduce._runtime.arguments import as_number

_SUBJECT = formulas.Subject("merge", "its two states")
_TEXTS = {
    "merge": "function: It takes the earlier state and the later one, and gives the state of both, "
    "in the same types. It may use numbers and the elementwise functions that `fuse` knows, from "
    "NumPy, dpnp or CuPy. It must not branch on a value.",
    "identity": f"number, or a tuple of up to {MOST_NUMBERS}: The state of no elements. For a "
    "field of integers, an infinity stands for the end of their range.",
    "commutative": "bool: Whether the two states may change places. If not, the elements are "
    "merged in their order, which is slower.",
}


@documented(None, _TEXTS)
class Operator(Recordable):
    """Your own operator, for `reduce`, `scan`, `moving`, the grouped reductions and `Accumulator`.

    A state is a number or a tuple of numbers, whose types are those of the input arrays. Each
    element is a state, and `merge` makes one state of two.

    `merge` must be associative: `merge(merge(p, q), r)` must equal `merge(p, merge(q, r))`, to
    rounding. Nothing can check that, and any other function gives results that mean nothing. Its
    sums are not compensated. It is recorded on every call, so it may read variables that change.

    Examples
    --------
    >>> affine = dr.Operator(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), identity=(1.0, 0.0))
    >>> gain, level = dr.scan(([0.5, 0.5, 0.5], [4.0, 0.0, 1.0]), affine)
    >>> level
    array([4., 2., 2.])
    """

    def __init__(
        self,
        merge: Callable[[Any, Any], Any],
        identity: complex | Sequence[complex],
        *,
        commutative: bool = False,
    ) -> None:
        if not callable(merge):
            raise TypeError(f"merge must be a function of two states, not {type(merge).__name__}")
        is_tuple = isinstance(identity, tuple | list)
        numbers = [_number(x) for x in (identity if is_tuple else [identity])]  # type: ignore[union-attr]
        if not 1 <= len(numbers) <= MOST_NUMBERS:
            raise ValueError(f"a state has from 1 to {MOST_NUMBERS} numbers, not {len(numbers)}")
        self._merge, self._commutative, self._uses_dpnp = merge, bool(commutative), False
        self._identity = tuple(map(repr, numbers))
        self.fields, self.is_tuple = len(numbers), is_tuple

    def __repr__(self) -> str:
        numbers = ", ".join(self._identity)
        identity = f"({numbers}{',' * (self.fields == 1)})" if self.is_tuple else numbers
        name = getattr(self._merge, "__name__", type(self._merge).__name__)
        return f"Operator({name}, {identity}{', commutative=True' * self._commutative})"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_identity": self._identity, "_commutative": self._commutative}
        return Operator, (self._merge, (0,) * self.fields if self.is_tuple else 0), state

    def recorded(self, codes: tuple[str, ...]) -> Formula:
        def merged(arrays: tuple[Any, ...]) -> Sequence[Any]:
            states = (arrays[: len(codes)], arrays[len(codes) :]) if self.is_tuple else arrays
            return self._fields_of(self._merge(*states))

        steps, outputs, found, words, self._uses_dpnp = formulas.recording(
            _SUBJECT, merged, codes * 2, uses_dpnp=self._uses_dpnp
        )
        if found != codes:
            self._refuse_types(codes, found)
        return Formula(
            codes, self._identity, self.is_tuple, self._commutative, steps, outputs, words
        )

    def _fields_of(self, state: Any) -> Sequence[Any]:
        fields = state if type(state) in (tuple, list) else (state,)
        if len(fields) != self.fields or (fields is state) != self.is_tuple:
            got = f"a tuple of {len(fields)}" if fields is state else "one value"
            wanted = f"a tuple of {self.fields}" if self.is_tuple else "one number"
            raise TypeError(f"merge must return a state, which is {wanted}, and it returns {got}")
        return fields

    def _refuse_types(self, codes: Sequence[str], found: Sequence[str]) -> NoReturn:
        k = next(k for k, code in enumerate(codes) if code != found[k])
        field = f"field {k}" if self.is_tuple else "the state"
        raise TypeError(
            f"merge must keep the state's types, but {field} "
            f"is {name_of(dtype_of(codes[k]))} and comes back as {name_of(dtype_of(found[k]))}. "
            "Convert the input, or use astype in merge"
        )


def _number(value: Any) -> complex:
    number = as_number(value)
    if number is None:
        raise TypeError(f"the identity must hold numbers, not {type(value).__name__}")
    return number
