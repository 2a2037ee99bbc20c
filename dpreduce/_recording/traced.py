"""What a function gets in an array's place while it is traced."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import dtype_of, to_numpy
from dpreduce._recording import errors
from dpreduce._recording.nodes import Node, Slot
from dpreduce._recording.recording import ViewStep

if TYPE_CHECKING:
    from dpreduce._recording.trace import Trace

# They say where an array lies, which is the same for all in one call.
_PLACEMENT = ("device", "sycl_queue", "sycl_device", "sycl_context", "usm_type")
_Operator = Callable[..., Any]


class Storage:
    """What an array and its views share. A write gives it a new node."""

    def __init__(self, node: Node, slot: Slot | None = None, argument: str | None = None) -> None:
        self.node, self.argument = node, argument
        self.slot = slot  # the real array that it is, if there is one
        self.aliased = False  # a call of the array library made or took a view of it
        self.views: WeakValueDictionary[int, Traced] = WeakValueDictionary()


class Traced:
    __slots__ = ("__weakref__", "_path", "_storage", "_trace")
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1000.0  # CuPy's operators then give way

    if TYPE_CHECKING:  # the end of this file adds the operators
        __add__: _Operator
        __mul__: _Operator
        __truediv__: _Operator
        __ge__: _Operator
        __eq__: _Operator
        __ne__: _Operator

    def __init__(self, trace: "Trace", storage: Storage, path: tuple[ViewStep, ...] = ()) -> None:
        self._trace, self._storage, self._path = trace, storage, path
        storage.views[id(self)] = self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it would for the real array."""
        return self._trace.array_type

    @property
    def _node(self) -> Node:
        node = self._storage.node
        for operation, shape, detail in self._path:
            node = self._trace.node(operation, node.code, shape, (node,), detail)
        return node

    @property
    def _code(self) -> str:
        return self._storage.node.code

    @property
    def shape(self) -> tuple[int, ...]:
        return self._path[-1].shape if self._path else self._storage.node.shape

    @property
    def dtype(self) -> np.dtype:
        return to_numpy(dtype_of(self._code))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return size_of(self._code)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __repr__(self) -> str:
        return f"<traced array of {self.dtype}, with the shape {self.shape}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self._trace.dispatch("getitem", operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self._trace.dispatch("setitem", operator.setitem, (self, key, value), {})

    def _has_no_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._trace.require_open()
        raise errors.needs_value()

    __bool__ = __int__ = __float__ = __complex__ = __index__ = __contains__ = _has_no_value
    item = tolist = _has_no_value

    def __array_namespace__(self, *, api_version: Any = None) -> Any:
        return self._trace.library.module

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        name = name if vars(np).get(name) is ufunc else f"ufunc {name}"
        if method != "__call__":
            name, ufunc = f"{name}.{method}", getattr(ufunc, method)
        return self._trace.dispatch(name, ufunc, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if getattr(np, name, None) is not function:
            is_linalg = getattr(np.linalg, name, None) is function
            name = f"linalg.{name}" if is_linalg else f"{function.__module__}.{name}"
        return self._trace.dispatch(name, function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        real = np.asarray(self._trace.exposed(self), dtype)
        if copy or not self._storage.argument:
            return real.copy()
        real = real.view()
        real.flags.writeable = False
        return real

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        trace = self._trace
        if name in ("__array_struct__", "__array_interface__"):
            raise AttributeError(name)  # NumPy goes on to __array__
        if name in _PLACEMENT:
            return getattr(trace.first.real, name)
        if name in ("T", "mT", "real", "imag"):
            return trace.dispatch(f".{name}", operator.attrgetter(name), (self,), {})
        known = getattr(trace.library.module.ndarray, name, None) or getattr(trace.array_type, name)
        if callable(known):
            return lambda *args, **kwargs: trace.dispatch(
                f".{name}", functools.partial(_call_method, name), (self, *args), kwargs
            )
        return getattr(trace.exposed(self), name)


def _call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _add_operator(method: str, name: str, function: Callable[..., Any]) -> None:
    def plain(own: Traced, *other: Any) -> Any:
        return own._trace.dispatch(name, function, (own, *other), {})

    def reflected(own: Traced, other: Any) -> Any:
        return own._trace.dispatch(name, function, (other, own), {})

    def in_place(own: Traced, other: Any) -> Any:
        # NumPy's results without dimensions are scalars, which cannot be changed.
        if not own.shape and own._trace.library.module is np and not own._storage.argument:
            return plain(own, other)
        return own._trace.dispatch("update", function, (own, plain(own, other)), {})

    setattr(Traced, f"__{method}__", plain)
    if hasattr(np.ndarray, f"__r{method}__"):
        setattr(Traced, f"__r{method}__", reflected)
    if hasattr(np.ndarray, f"__i{method}__"):
        setattr(Traced, f"__i{method}__", in_place)


_OPERATORS = (
    "add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder "
    "pow:power and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift rshift:right_shift "
    "lt:less le:less_equal gt:greater ge:greater_equal eq:equal ne:not_equal neg:negative "
    "pos:positive abs:absolute invert:invert matmul:matmul"
)
for _method, _name in (pair.split(":") for pair in _OPERATORS.split()):
    _add_operator(_method, _name, getattr(operator, f"__{_method}__"))
_add_operator("divmod", "divmod", divmod)
