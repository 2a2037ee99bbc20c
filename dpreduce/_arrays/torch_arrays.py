"""PyTorch tensors, on an NVIDIA GPU or the CPU. Those on an Intel GPU are passed on."""

import functools
import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from dpreduce import _native
from dpreduce._arrays.base import (
    HUGE_PAGES_FROM_BYTES,
    Allocator,
    CudaKind,
    View,
    out_of_memory,
    require_writable,
    wrong_out_type,
)
from dpreduce._core.codes import ELEMENTS
from dpreduce._core.dtypes import BFLOAT16, BYTE, dtype_of, from_numpy, name_of
from dpreduce._core.errors import LostGradient
from dpreduce._core.fork import require_runtime
from dpreduce._core.layout import contiguous_strides

_TO_TORCH = {
    dtype: getattr(torch, name_of(dtype))
    for dtype in map(dtype_of, ELEMENTS)
    if hasattr(torch, name_of(dtype))
}
_FROM_TORCH = {theirs: ours for ours, theirs in _TO_TORCH.items()}
# Its private level is -1 while no tensor has a tangent. Without that, each tensor has to be asked.
_FORWARD = vars(forward_ad)
# The public way makes a Stream, which takes a tenth of a small call's time.
_current_stream = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda n: torch.cuda.current_stream(n).cuda_stream
)


def as_torch_type(dtype: np.dtype) -> Any:
    return _TO_TORCH[dtype]


def as_tensor(array: np.ndarray) -> Any:
    if from_numpy(array.dtype) == BFLOAT16:
        return torch.from_numpy(array.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(array)


def is_recording() -> bool:
    """Whether torch.jit.trace, make_fx or torch.export is at work, by PyTorch's public names."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")  # importing it takes a second
    return bool(torch.jit.is_tracing() or (proxies and proxies.get_proxy_mode() is not None))


def is_transformed() -> bool:
    """Whether torch.func's grad or functionalize is at work, as they wrap every new tensor."""
    new = torch.empty(0, device="cpu")
    return torch.func.debug_unwrap(new) is not new


def refuse_gradients(tensor: Any) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise LostGradient(
            "dpreduce records no gradients, and this tensor requires them. If none is wanted, make "
            "the call under torch.no_grad(). For training, use PyTorch's own function"
        )
    if (
        _FORWARD.get("_current_level", 0) >= 0
        and forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise LostGradient(
            "dpreduce records no gradients, and this tensor has a forward-mode one, which even "
            "torch.no_grad() keeps. Use PyTorch's own function"
        )


def _is_inexact(value: Any) -> bool:
    """Whether it is a tensor of a type that can have a gradient."""
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def detached(value: Any) -> Any:
    return value.detach() if _is_inexact(value) else value


def unless_inexact(result: Any, refusal: LostGradient) -> Any:
    """Indices, counts and truth values have no gradient to lose. Any other result is refused."""
    if any(map(_is_inexact, result if isinstance(result, tuple | list) else [result])):
        raise refusal
    return result


def _type_if_plain(tensor: Any) -> Any:
    """None unless its memory holds all that matters of it."""
    if (tensor.requires_grad and torch.is_grad_enabled()) or _FORWARD.get("_current_level", 0) >= 0:
        return None
    dtype = tensor.dtype
    return None if tensor.is_neg() or (dtype.is_complex and tensor.is_conj()) else dtype


def _checked(allocate: Callable[[], Any], size: int, like: View) -> Callable[[], Any]:
    """Makes `allocate` raise MemoryError, and ask for huge pages for a large tensor on the host."""
    is_huge = size >= HUGE_PAGES_FROM_BYTES and like.backend == "host"

    def checked() -> Any:
        try:
            tensor = allocate()
        except RuntimeError as error:
            if "out of memory" in str(error) or "allocate memory" in str(error):
                raise out_of_memory(error) from error
            raise
        if is_huge:
            _native.prefer_huge_pages(tensor.data_ptr(), size)
        return tensor

    return checked


class TorchKind(CudaKind):
    library, notes_writes = "PyTorch", True

    def view(self, array: Any) -> View:
        refuse_gradients(array)
        if array.layout is not torch.strided or array.is_nested:
            raise TypeError("dpreduce takes dense tensors, not sparse or nested ones")
        array = array.resolve_neg().resolve_conj()  # these flags leave the other sign in memory
        if array.is_cuda and torch.version.hip is None:
            require_runtime("CUDA")
            backend, place = "cuda", array.get_device()
        elif array.is_cpu:
            backend, place = "host", None
        elif array.is_xpu:
            from dpreduce._arrays.xpu_arrays import XPU

            return XPU.view_on_stream(array)
        else:
            device = "an AMD GPU" if array.is_cuda else array.device
            raise TypeError(f"dpreduce takes CPU, NVIDIA and XPU tensors, not ones on {device}")
        return self._described(array, backend, place, self.as_dtype(array.dtype))

    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        if (dtype := _type_if_plain(array)) is None:
            return None
        try:
            return (dtype, array.shape, array.stride(), array.device), array.data_ptr()
        except RuntimeError:  # it is sparse or nested, or has no memory
            return None

    def quickest_glance(self) -> object:
        exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)  # older ones lack it
        return _native.exchanged_glance(exchange, _type_if_plain) or self.glance

    def detached(self, like: View) -> View:
        return self.empty((0,), BYTE, like)  # its array names the device

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        allocate, address_of = self.quickest_allocator(shape, dtype, like)
        return _checked(allocate, math.prod(shape) * dtype.itemsize, like), address_of

    def quickest_allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        size = math.prod(shape) * dtype.itemsize
        allocate: Callable[[], Any]
        # torch.compile's own allocators skip the dispatcher, but cannot be told which GPU to use.
        name = f"_empty_strided_{like.array.device.type}"
        direct = getattr(getattr(getattr(torch._C, "_dynamo", None), "guards", None), name, None)
        if like.backend == "sycl":
            allocate = functools.partial(
                self._allocated, shape, _TO_TORCH[dtype], self.detached(like)
            )
        elif direct and (like.backend == "host" or torch.cuda.device_count() == 1):
            sizes = tuple(map(int, shape))
            strides = contiguous_strides([max(n, 1) for n in sizes], 1)
            allocate = functools.partial(direct, sizes, strides, _TO_TORCH[dtype])
        elif size <= 4096:
            # Copying an example's shape, type and device is quicker than parsing them.
            example = self._allocated(shape, _TO_TORCH[dtype], like)
            allocate = functools.partial(torch.empty_like, example)
        else:
            example = self._allocated((0,), _TO_TORCH[dtype], like)
            allocate = functools.partial(example.new_empty, shape)
        if size >= HUGE_PAGES_FROM_BYTES:
            allocate = _checked(allocate, size, like)
        return allocate, torch.Tensor.data_ptr

    def strided(
        self,
        array: Any,
        address: int,
        dtype: np.dtype,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> Any:
        storage, own, size = array.untyped_storage(), _TO_TORCH[dtype], dtype.itemsize
        offset, steps = (address - storage.data_ptr()) // size, [x // size for x in strides]
        if array.dtype == own:
            return array.as_strided(shape, steps, offset)
        return array.new_empty((0,), dtype=own).set_(storage, offset, shape, steps)

    def _described(self, array: Any, backend: str, place: Any, dtype: np.dtype) -> View:
        strides = tuple([stride * dtype.itemsize for stride in array.stride()])
        address = array.data_ptr()
        if not address and array.numel():
            raise TypeError(f"this {type(array).__name__} has no memory of its own to read")
        return View(self, array, backend, place, address, dtype, tuple(array.shape), strides)

    def view_out(self, out: Any, source: View) -> View:
        if not isinstance(out, torch.Tensor):
            raise wrong_out_type(out, "a PyTorch tensor")
        if out.device != source.array.device:
            raise RuntimeError(f"the input is on {source.array.device} and out= on {out.device}")
        require_writable(not out.is_neg() and not out.is_conj())
        return self.view(out)

    def misplaced(self, first: str, second: str) -> Exception:
        return RuntimeError(*super().misplaced(first, second).args)

    def note_written(self, out: View) -> None:
        if not out.array.is_inference():
            torch.autograd.graph.increment_version(out.array)  # so that autograd notices

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        allocate = functools.partial(self._allocated, shape, _TO_TORCH[dtype], like)
        array = _checked(allocate, math.prod(shape) * dtype.itemsize, like)()
        return self._described(array, like.backend, like.place, dtype)

    def _allocated(self, shape: tuple[int, ...], dtype: Any, like: View) -> Any:
        return torch.empty(shape, dtype=dtype, device=like.array.device)

    def transposed(self, view: View, axes: tuple[int, ...]) -> View:
        return self.view(view.array.permute(axes))

    def is_capturing(self, view: View) -> bool:
        return view.backend == "cuda" and bool(torch.cuda.is_current_stream_capturing())

    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        # A tensor of its own, and not a view: views would share autograd's count of writes.
        tensor = memory.array.new_empty((0,), dtype=_TO_TORCH[dtype])
        return self.view(
            tensor.set_(memory.array.untyped_storage(), offset // dtype.itemsize, shape)
        )

    def to_host(self, view: View) -> np.ndarray:
        if is_recording():
            raise RuntimeError("an Accumulator cannot be traced: its states leave PyTorch")
        if view.dtype == BFLOAT16:
            return np.asarray(view.array.view(torch.int16).numpy(force=True)).view(BFLOAT16)
        return np.asarray(view.array.numpy(force=True))

    def from_host(self, array: np.ndarray, like: View) -> View:
        return self.view(as_tensor(array).to(like.array.device, non_blocking=True))

    def as_dtype(self, dtype: Any) -> np.dtype:
        if not isinstance(dtype, torch.dtype):
            return super().as_dtype(dtype)
        if dtype not in _FROM_TORCH:
            raise TypeError(f"dpreduce does not support {dtype}")
        return _FROM_TORCH[dtype]

    stream: Any = staticmethod(_current_stream)


TORCH = TorchKind()
