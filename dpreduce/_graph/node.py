"""The graph of pending work. All that a node says about its work lies in one shared `Step`, so the
key of a graph is a list of steps that are compared by identity."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.dtypes import code_of, dtype_of
from dpreduce._graph.operations import CAST
from dpreduce._kernels.casts import computed_as
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.reduce.prepare import ReduceRequest

# The operations that are not elementwise, each with what its step's `detail` is. The detail of an
# elementwise step is the type that it computes in, and a further argument or None.
INPUT = "input"  # None. The node's data are a Memory and the first element's address
NUMBER = "number"  # None. The node's data are its words
POSITION = "position"  # the value at the first position, and what each axis adds to that
VIEW = "view"  # the strides that its operand would have if it were stored, and an offset in that
ROLL = "roll"  # the axis and the shift
JOIN = "join"  # the axis along which its operands follow each other
REDUCE = "reduce"  # a Reduction
SCAN = "scan"  # a ScanRequest, the roles of its operands, and which of its results it is
EINSUM = "einsum"  # a Contraction. It is taken apart before a graph is scheduled
PRODUCT = "product"  # a Contraction of two operands of one float type, each of whose labels differ

KEPT_FORMS = 1 << 13
Shape = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Home:
    """Where arrays lie: their library, their device and their kind of memory."""

    like: View  # a tiny array there
    module: Any  # the library whose rules for types and memory order apply
    fp64: bool
    calls_library: bool  # whether that library's functions take these arrays

    @property
    def is_dpnp(self) -> bool:
        return bool(self.module.__name__ == "dpnp")


class Form:
    """An array, less its data and its address. Get one from `form_of`."""

    __slots__ = (
        *("code", "dtype", "high", "home", "input", "is_scalar", "low"),
        *("nbytes", "shape", "size", "strides", "writable"),
    )

    def __init__(
        self,
        home: Home,
        dtype: np.dtype,
        shape: Shape,
        strides: Shape,
        writable: bool,
        is_scalar: bool,
    ) -> None:
        self.home, self.dtype, self.shape, self.strides = home, dtype, shape, strides
        self.writable, self.is_scalar = writable, is_scalar  # NumPy's scalars are no arrays
        self.code = code_of(dtype, "dpreduce does not support arrays of type")
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        # The bytes that it spans, counted from its first element.
        spans = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True) if self.size]
        self.low = sum(span for span in spans if span < 0)
        self.high = sum(span for span in spans if span > 0) + dtype.itemsize * bool(self.size)
        self.input = Step(INPUT, self)

    def viewed(self, shape: Shape, strides: Shape) -> "Form":
        return form_of(self.home, self.dtype, shape, strides, self.writable, False)


class Step:
    """An operation with the form of its result. Get one from `step_of`."""

    __slots__ = ("detail", "form", "operation")

    def __init__(self, operation: str, form: Form, detail: Any = None) -> None:
        self.operation, self.form, self.detail = operation, form, detail


form_of = functools.lru_cache(maxsize=KEPT_FORMS)(Form)
step_of = functools.lru_cache(maxsize=KEPT_FORMS)(Step)


@functools.lru_cache(maxsize=KEPT_FORMS)
def dense_form(
    home: Home, code: str, shape: Shape, order: Shape | None = None, is_scalar: bool = False
) -> Form:
    """The form of a new array. `order` lists its axes, the outermost first; the default is C's."""
    dtype, strides = dtype_of(code), [0] * len(shape)
    stride = dtype.itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return form_of(home, dtype, shape, tuple(strides), not is_scalar, is_scalar)


def is_contiguous(form: Form, order: str) -> bool:
    stride, dims = form.dtype.itemsize, list(zip(form.shape, form.strides, strict=True))
    for size, own in dims if order == "F" else reversed(dims):
        if size != 1 and own != stride:
            return not form.size
        stride *= size
    return True


def outermost_first(strides: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


class Reduction(NamedTuple):
    request: ReduceRequest
    roles: tuple[str, ...]  # of the operands, which have one shape
    axes: frozenset[int]
    plane: int = 0  # which of the request's results it is


class Contraction(NamedTuple):
    """The operands are multiplied and summed, as by einsum."""

    # For each operand, a number for each of its axes. The result's axes have the first numbers,
    # and those that are summed have the rest. An axis of size one is broadcast.
    labels: tuple[Shape, ...]
    depths: Shape  # the sizes of the summed axes
    vendor: Vendor | None = None
    distrusts_matrix_unit: bool = False
    split_k: int | None = None
    is_asked_for: bool = False  # by a call of `gemm`, which refuses options that it cannot follow
    differences: bool = False  # it sums squared differences in place of products


class Node:
    """An elementwise node broadcasts its operands, and converts them to the type it computes in."""

    __slots__ = ("data", "operands", "step")

    def __init__(self, step: Step, operands: tuple["Node", ...], data: Any = None) -> None:
        self.step, self.operands, self.data = step, operands, data


def cast(value: Node, form: Form) -> Node:
    """The value, converted and broadcast to this form."""
    return Node(step_of(CAST, form, None), (value,))


def number_in(node: Node) -> Any:
    """The NumPy scalar that a number's words hold."""
    code = computed_as(node.step.form.code)
    parts = [np.frombuffer(node.data, code, 1, at)[0] for at in range(0, len(node.data), 8)]
    return parts[0] if len(parts) == 1 else np.complex128(complex(*parts))


class Graph(NamedTuple):
    """What one program has to do. Here an input's data are its name, and a number's are the place
    of its first word among the scalars."""

    results: Sequence[Node]  # each becomes a new array of its step's form
    held: Sequence[Node] = ()  # on the way and still referred to, so they may become arrays too
    # Each value with the input that it is written to. No value sees any of the writes.
    stores: Sequence[tuple[Node, Node]] = ()
    overlaps: frozenset[tuple[str, str]] = frozenset()  # a written input, and one that it meets
    arrays: Mapping[str, int] = {}  # a number for the array that each input is a view of
