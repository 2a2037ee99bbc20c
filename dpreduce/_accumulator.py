"""Accumulator: a reduction that is fed in chunks, and merges with others."""

import functools
import inspect
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from dpreduce._arrays.conversion import is_masked_array, unit_of
from dpreduce._core.help import ARRAYS, documented
from dpreduce._core.layout import Axis, as_axis, reduced_axes
from dpreduce._core.pickling import as_plain_tuples
from dpreduce._functions.formula import Formula, Recordable
from dpreduce._functions.moments import OF_PAIRS
from dpreduce._functions.named import Reduction, inputs_of
from dpreduce._functions.operands import codes_of, views_of
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.stats import checked_names, stats
from dpreduce._functions.wrappers import detour_for, require_clear_meaning
from dpreduce._functions.written import by_formula
from dpreduce._plans.reduce.states import States
from dpreduce._runtime.arguments import as_number, degrees
from dpreduce._streaming.partial import (
    COMPANIONS,
    FURTHER,
    Form,
    Partial,
    Setup,
    check,
    finished,
    merged,
    of_chunk,
)

# Rises whenever the format or an operator's state changes, or which operator a function uses.
# Version 1 has the same members and states, in named tuples. An Operator's formula is a part of
# the format too, with the names of its operations in _graph/operations.py.
PICKLE_VERSION = 2
_MEMBERS = {"_name", "_axis", "_keywords", "_partial"}
_NOT_HERE = ("out", "order", "axes", "x2", "weights", "where", "operator")
_WRITTEN = "reduce"  # the name of an Accumulator of an Operator
_ITSELF = "Accumulator: This one, so that calls can be chained."
_TEXTS = {
    "axis": "int, tuple of int or None: The axes along which the chunks follow each other. "
    "With None, all their elements do, in C order. For vecdot, None is the last axis.",
    "keywords": "optional: The reduction's own, such as `ddof`, `dtype`, `keepdims` or `ord`.",
    "chunk": ARRAYS["x"],
    "x2": "array_like, optional: For vecdot or a reduction of pairs, the second array's chunk.",
    "weights": "array_like, optional: For an average, the chunk's weights.",
    "other": "Accumulator: One of the same reduction and arguments. It stays as it is.",
}


@documented(None, _TEXTS)
class Accumulator:
    """A reduction's state, to which chunks of data and other accumulators can be added.

    The state lies in the host's memory, so `update` waits for a device. One accumulator is for one
    thread at a time. A pickle opens in every later release.

    Examples
    --------
    >>> means = dr.Accumulator("mean", axis=0)
    >>> means.update([[1, 2]]).update([[3, 4], [5, 6]]).result()
    array([3., 4.])
    """

    _unit: str | None = None  # of the chunks, if they are quantities
    _operator: Recordable | Formula | None = None  # the user's, which the first chunk records

    def __init__(
        self,
        reduction: Reduction | Literal["vecdot", "linalg.vecdot"],
        axis: Axis = None,
        **keywords: Any,
    ) -> None:
        if isinstance(reduction, Recordable):
            self._operator = reduction
        self._name: str | tuple[str, ...] = _WRITTEN if self._operator else _name_of(reduction)
        if axis is None and self._name == "vecdot":
            axis = -1
        self._axis = None if axis is None else as_axis(axis)
        if self._axis == ():
            raise ValueError("chunks follow each other along a reduced axis, and axis=() has none")
        self._keywords = _checked_keywords(self._function, keywords)
        self._partial: Partial | None = None

    @property
    def count(self) -> int:
        """The elements behind each result so far, with those that are masked or NaN."""
        return self._partial.length if self._partial else 0

    @documented(_ITSELF, _TEXTS)
    def update(
        self,
        chunk: Any,
        x2: Any = None,
        /,
        *,
        weights: Any = None,
        where: Any = True,
        mean: Any = None,
    ) -> "Accumulator":
        """Adds a chunk, which is reduced where it lies.

        Each chunk must have the first one's type, its sizes off the reduced axes, and the same
        other arrays. One that does not raises ValueError or TypeError, and changes nothing.

        Examples
        --------
        >>> dr.Accumulator("sum").update([1, 2]).update([3]).count
        3
        """
        companions, further, operator = {}, {}, self._operator
        if operator or self._function in OF_PAIRS:
            whole = chunk if x2 is None or operator else (chunk, x2)
            arrays, x2 = inputs_of(operator or self._function, whole), x2 if operator else None
            chunk, *others = (
                views_of(arrays) if operator or not any(map(is_masked_array, arrays)) else arrays
            )
            further = dict(zip(FURTHER, others, strict=False))
            operator = operator and operator.recorded(codes_of([chunk, *others]))
        if not (x2 is weights is mean is None and where is True):
            companions = self._companions(
                x2=x2, weights=weights, where=None if where is True else where, mean=mean
            )
        unit = None
        if detour_for(type(chunk)):  # type: ignore[arg-type]
            require_clear_meaning(chunk, self._name, companions)
            unit = None if (own := unit_of(chunk)) is None else str(own)
        setup, early = self._setup_with(operator), self._partial
        masked = early.form.is_masked if early else None
        late = of_chunk(setup, chunk, companions | further, early and early.like, masked)
        return self._add(setup, late, unit, "the chunk")

    @documented(_ITSELF, _TEXTS)
    def merge(self, other: "Accumulator") -> "Accumulator":
        """Adds another accumulator's data, as if it came after this one's.

        Examples
        --------
        >>> early, late = (dr.Accumulator("argmax").update(x) for x in ([1, 2], [9, 3]))
        >>> int(early.merge(late).result())
        2
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"merge takes an Accumulator, not {type(other).__name__}")
        if other._description != self._description or not self._has_axes_of(other):
            raise ValueError(f"{other!r} cannot merge into {self!r}")
        if not (late := other._partial):
            return self
        operator = self._operator
        if operator and isinstance(other._operator, Formula):
            operator = operator.recorded(other._operator.codes)
            if operator != other._operator:
                raise ValueError(f"{other!r} has another operator, and cannot merge into {self!r}")
        return self._add(self._setup_with(operator), late, other._unit, "the other's data")

    @documented(
        "array or named tuple: It lies beside the first chunk. After pickling it is NumPy's."
    )
    def result(self) -> Any:
        """What the reduction gives for all the data so far. More can be added afterwards.

        Examples
        --------
        >>> dr.Accumulator(["min", "max"], axis=0).update([[1, 2], [3, 4]]).result()
        Stats(min=array([1, 2]), max=array([3, 4]))
        """
        if self._partial is None:
            raise ValueError(f"{self!r} has seen no chunk, so its result has no shape or type")
        return finished(self._setup, self._partial)

    def __repr__(self) -> str:
        name, *settings = self._description
        return f"Accumulator({', '.join([name, f'axis={self._axis}', *settings])})"

    def __copy__(self) -> "Accumulator":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))  # nothing in it is ever changed in place
        return twin

    def __deepcopy__(self, memo: object) -> "Accumulator":
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        partial = self._partial and as_plain_tuples(self._partial._replace(like=None))
        members = vars(self) | {"_partial": partial}
        members |= {"_operator": as_plain_tuples(self._operator)} if self._operator else {}
        return {"version": PICKLE_VERSION, "members": members, "checksum": self._checksum()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") not in range(1, PICKLE_VERSION + 1):
            raise ValueError(
                f"this Accumulator was pickled as version {state.get('version')}, and this "
                f"dpreduce reads up to version {PICKLE_VERSION}; use one release in all processes"
            )
        try:
            self._restore(state)
        except Exception as error:
            raise ValueError(f"this pickle of an Accumulator is damaged: {error}") from error

    def _restore(self, state: dict[str, Any]) -> None:
        members = state["members"]
        if not members.keys() >= _MEMBERS or not state.keys() <= {"version", "members", "checksum"}:
            raise ValueError("it has other members")
        vars(self).update(members)
        if type(self._operator) is tuple:
            self._operator = Formula._make(self._operator)
        if members["_partial"] is not None:
            form, length, states, _ = members["_partial"]
            self._partial = Partial(Form(*form), length, tuple(map(States._make, states)), None)
        # The first pickles have no checksum.
        if "checksum" in state and state["checksum"] != self._checksum():
            raise ValueError("its checksum is wrong")
        _checked_keywords(self._function, self._keywords)
        if self._partial is not None:
            check(self._setup, self._partial)

    def _checksum(self) -> int:
        """Of values whose text no release of NumPy changes."""
        keywords = [(name, _plain(value)) for name, value in sorted(self._keywords.items())]
        facts: list[object] = [self._name, self._axis, keywords]
        facts += [tuple(self._operator)] if isinstance(self._operator, Formula) else []
        states: tuple[Any, ...] = ()
        if self._partial:
            (dtype, shape, companions), length, states, _ = self._partial
            facts += [dtype.str, shape, length, [(name, x.str) for name, x in companions]]
        total = zlib.crc32(repr(facts).encode())
        return functools.reduce(lambda total, own: zlib.crc32(own.data, total), states, total)

    @property
    def _function(self) -> Callable[..., Any]:
        if self._operator:
            return by_formula
        return REDUCTIONS[self._name] if isinstance(self._name, str) else stats

    @property
    def _setup(self) -> Setup:
        return self._setup_with(self._operator)

    def _setup_with(self, operator: Recordable | Formula | None) -> Setup:
        if operator:
            return Setup(by_formula, self._axis, self._keywords | {"operator": operator})
        if isinstance(self._name, str):
            return Setup(self._function, self._axis, self._keywords)
        return Setup(stats, self._axis, self._keywords | {"names": self._name})

    @property
    def _description(self) -> list[str]:
        """All but the axis, as text, in which NaN equals NaN."""
        name = self._name if isinstance(self._name, str) else list(self._name)
        settings = (f"{key}={value!r}" for key, value in sorted(self._keywords.items()))
        return [repr(name), *settings]

    def _has_axes_of(self, other: "Accumulator") -> bool:
        seen = self._partial or other._partial
        if seen is None or self._axis is None or other._axis is None:
            return self._axis == other._axis
        rank = len(seen.form.shape)
        return reduced_axes(self._axis, rank) == reduced_axes(other._axis, rank)

    def _companions(self, **given: Any) -> dict[str, Any]:
        companions = {name: value for name, value in given.items() if value is not None}
        if type(given["mean"]) in (int, float, complex):
            raise TypeError("a number as mean= holds for all chunks, so pass it to Accumulator")
        known = _parameters(self._function)
        if unknown := [name for name in companions if name not in known or name in self._keywords]:
            raise TypeError(f"the update of {self!r} takes no {unknown[0]}")
        return companions

    def _add(self, setup: Setup, late: Partial, unit: str | None, name: str) -> "Accumulator":
        if unit and self._unit not in (None, unit):
            raise TypeError(f"{name} is in '{unit}', and the data so far in '{self._unit}'")
        self._partial = merged(setup, self._partial, late, name) if self._partial else late
        if unit:
            self._unit = unit
        if self._operator:
            self._operator = setup.keywords["operator"]
        return self


def _plain(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return value.str
    return value.item() if isinstance(value, np.generic) else value


_ALIASES = {
    "vector_norm": "linalg.vector_norm",
    "linalg.vecdot": "vecdot",
    "amax": "max",
    "amin": "min",
}


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _name_of(reduction: Any) -> str | tuple[str, ...]:
    if not isinstance(reduction, str) and not callable(reduction):
        return checked_names(reduction)
    name = next((path for path, known in REDUCTIONS.items() if known is reduction), reduction)
    name = _ALIASES.get(name, name)
    if name not in REDUCTIONS:
        raise ValueError(
            f"unknown reduction {reduction!r}; choose from {', '.join(REDUCTIONS)}, or pass a list "
            "of statistics, such as ['count']"
        )
    return str(name)


def _checked_keywords(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from the defaults, in forms that any back end and pickle can take."""
    parameters = _parameters(function)
    checked: dict[str, Any] = {}
    for name, value in keywords.items():
        has_default = name in parameters and parameters[name].default is not inspect.Parameter.empty
        number = as_number(value)
        if name in COMPANIONS and name in parameters and (name != "mean" or number is None):
            raise TypeError(f"{name} goes with each chunk, so pass it to update")
        if not has_default or name in _NOT_HERE:
            raise TypeError(f"an Accumulator of {function.__name__} takes no {name}=")
        if name == "dtype" and value is not None:
            spelling = str(value)
            checked[name] = np.dtype(spelling[6:] if spelling.startswith("torch.") else value)
        elif name in ("ddof", "correction"):
            ddof = degrees(keywords.get("ddof", 0), keywords.get("correction"))
            checked |= {"ddof": ddof} if ddof != parameters["ddof"].default else {}
        elif (
            number is None
            or type(value) is bool
            or (name == "mean" and isinstance(value, np.generic))
        ):
            checked |= {} if value is parameters[name].default else {name: value}
        elif number != parameters[name].default:
            checked[name] = number
    return checked
