"""What the engine and the back ends need from an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpreduce._core.dtypes import BYTE, from_numpy
from dpreduce._core.layout import Description

HUGE_PAGES_FROM_BYTES = 4 << 20  # as for NumPy's own arrays
# What makes a new array, and what finds its address.
Allocator = tuple[Callable[[], Any], Callable[[Any], int]]


@dataclass(slots=True)
class View:
    kind: "Kind"
    array: Any
    backend: str
    place: Any  # a SYCL queue, a CUDA device number, or None on the host
    address: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes

    def described(self, alignment: int = 16) -> Description:
        return Description(self.dtype, self.shape, self.strides, self.address % alignment)

    def part(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> "View":
        """Other elements of the same memory. Its `array` is still the whole."""
        address = self.address + offset
        return View(
            self.kind, self.array, self.backend, self.place, address, self.dtype, shape, strides
        )

    def permuted(self, axes: Sequence[int]) -> "View":
        return self.part(
            0, tuple(self.shape[d] for d in axes), tuple(self.strides[d] for d in axes)
        )

    def is_same(self, other: "View") -> bool:
        return self.address == other.address and self.described() == other.described()

    def needs_temporary(self, inputs: Iterable["View"]) -> bool:
        """Whether, as an output, it overlaps itself or an input."""
        return self._repeats_elements() or any(map(self._overlaps, inputs))

    def _overlaps(self, other: "View") -> bool:
        (low, high), (other_low, other_high) = self.extent(), other.extent()
        return low < other_high and other_low < high

    def _repeats_elements(self) -> bool:
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    def extent(self) -> tuple[int, int]:
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(span for span in spans if span < 0)
        return low, low + sum(map(abs, spans)) + self.dtype.itemsize


@dataclass(slots=True)
class Operand:
    """An array that brings its kind with it, as an argument of a public function."""

    kind: "Kind"
    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.kind.view(self).shape


class Kind(ABC):
    """An array library. What it allocates or copies is ordered with that library's own work."""

    library: str
    notes_writes = False  # it has to be told of each write to `out`, by `note_written`
    records = False  # its arrays are pending, and `record` takes the place of running a request

    @abstractmethod
    def view(self, array: Any) -> View: ...

    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        """All that a view would say but the address, and that. None unless a view must be made."""
        return None

    def quickest_glance(self) -> object:
        """What `call_key.hpp` looks at this library's arrays with."""
        return self.glance

    def unwrapped(self, array: Any) -> Any:
        """What a view of it holds."""
        return array

    def wrapped(self, array: Any) -> Any:
        """The opposite of `unwrapped`, for a new array."""
        return array

    def detached(self, like: View) -> View:
        """Serves as `like` does for making arrays beside it, but keeps no memory alive."""
        return replace(like, array=None)

    @abstractmethod
    def allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        """`empty` without its view. It holds none of the user's arrays."""

    def quickest_allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        """For `replay.hpp`. A lack of memory may be the library's own RuntimeError."""
        return self.allocator(shape, dtype, like)

    def scratch_allocator(self, size: int, like: View) -> Allocator:
        """For so many bytes that the user never sees. `like` may be detached."""
        return self.allocator((size,), BYTE, like)

    @abstractmethod
    def strided(
        self,
        array: Any,
        address: int,
        dtype: np.dtype,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> Any:
        """An unwrapped array of other elements of `array`'s memory, which it keeps alive."""

    def record(self, request: Any, inputs: Mapping[str, View], target: View | None) -> list[View]:
        raise NotImplementedError

    def view_beside(self, array: Any, first: View) -> View:
        """Of a further array of the same library, in a call on `first`."""
        return self.view(array)

    @abstractmethod
    def view_out(self, out: Any, source: View) -> View:
        """Raises unless `out` is a writable array of this library, beside `source`."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        """A new C-ordered array, beside `like`."""

    @abstractmethod
    def to_host(self, view: View) -> np.ndarray: ...

    @abstractmethod
    def from_host(self, array: np.ndarray, like: View) -> View: ...

    def assign(self, target: View, source: View) -> None:
        """Copies, with a cast."""
        target.array[...] = source.array

    def take(self, view: View, rows: View) -> View:
        """A copy of the rows with these indices, which may have any shape."""
        return self.view(view.array[rows.array])

    def put(self, target: View, rows: View, source: View) -> None:
        """The opposite of `take`."""
        target.array[rows.array] = source.array

    def item(self, view: View) -> Any:
        """The only element, as a Python number. It waits for the device."""
        return view.array.item()

    @abstractmethod
    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        """A C-ordered array of what lies there in an array of bytes. It may share that memory."""

    def transposed(self, view: View, axes: tuple[int, ...]) -> View:
        return self.view(view.array.transpose(axes))

    def leader(self, inputs: Sequence[View]) -> View:
        """The input whose kind of memory the result gets."""
        return inputs[0]

    def wait_for_threads(self, array: Any) -> None:  # noqa: B027
        """Finishes all work beside the array, if the library may order each thread's apart."""

    def note_written(self, out: View) -> None:  # noqa: B027
        """Called once a user's `out` has been written."""

    def present(self, result: View) -> Any:
        """What the user gets back."""
        return result.array

    def deliver(self, result: View, target: View | None, out: Any) -> Any:
        """A call's return value. `target` is the view of the user's `out`."""
        if target is None:
            return self.present(result)
        if result is not target:
            self.assign(target, result)
        self.note_written(target)
        return out

    def misplaced(self, first: str, second: str) -> Exception:
        """What the library itself raises for two arrays that cannot work together."""
        return ValueError(f"{first} and {second} are on different devices")

    def as_dtype(self, dtype: Any) -> np.dtype:
        return from_numpy(np.dtype(dtype))


# A graph's memory must not be lent to others, and nothing says when the graph is gone.
_captured: list[Any] = []


class CudaKind(Kind):
    def scratch_allocator(self, size: int, like: View) -> Allocator:
        (allocate, address_of), like = super().scratch_allocator(size, like), self.detached(like)

        def kept_for_graphs() -> Any:
            array = allocate()
            if self.is_capturing(like):
                _captured.append(array)
            return array

        return kept_for_graphs, address_of

    @abstractmethod
    def is_capturing(self, view: View) -> bool:
        """Whether work on the array's device now goes into a CUDA graph."""

    @abstractmethod
    def stream(self, number: int) -> int:
        """The handle of the library's current stream on that device."""


def has_usm_interface(array: Any) -> bool:
    """The class is asked first, because dpnp's property waits for the array's queue."""
    name = "__sycl_usm_array_interface__"
    return hasattr(type(array), name) or hasattr(array, name)


def wrong_out_type(out: Any, expected: str) -> TypeError:
    actual = f"{type(out).__module__}.{type(out).__name__}"
    return TypeError(f"out= must be {expected}, like the input, not {actual}")


def out_of_memory(error: Exception) -> Exception:
    """A MemoryError that is still caught as the library's own error."""
    if isinstance(error, MemoryError):
        return error
    both: Exception = type("OutOfMemory", (MemoryError, type(error)), {})(*error.args)
    return both


def require_writable(writable: bool) -> None:
    if not writable:
        raise ValueError("out= is read-only")
