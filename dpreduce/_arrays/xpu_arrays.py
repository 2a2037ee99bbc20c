"""PyTorch tensors on an Intel GPU. dpctl borrows their memory and stream, with no dpnp."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dpreduce._arrays.base import View
from dpreduce._arrays.torch_arrays import TorchKind, as_tensor
from dpreduce._core.dtypes import BYTE
from dpreduce._core.fork import mapped_files, require_runtime

CURE = (
    "Install the dpctl of PyTorch's oneAPI release, with "
    '`pip install dpctl "$(pip list --format=freeze | grep ^torch==)"`, and put no other release '
    "on LD_LIBRARY_PATH: dpctl 0.21 goes with libsycl.so.8, and 0.22 with libsycl.so.9"
)

try:
    from dpreduce._arrays.usm import SyclKind, held_by_device
    from dpreduce._core import dpctl_api
except ImportError as error:
    raise ImportError(f"XPU tensors need dpctl, which did not load ({error}). {CURE}") from error


@functools.cache
def _require_one_libsycl() -> None:
    """A queue of one version is garbage to another."""
    loaded = sorted(set(re.findall(r"/.*/libsycl(?:-preview)?\.so[.\d]*", mapped_files())))
    if len({os.path.realpath(path) for path in loaded}) > 1:
        raise RuntimeError(
            f"PyTorch and dpctl loaded different SYCL runtimes ({' and '.join(loaded)}). {CURE}"
        )


class XpuKind(SyclKind, TorchKind):
    frees_in_order = True

    def view_on_stream(self, tensor: Any) -> View:
        require_runtime("SYCL")
        _require_one_libsycl()
        if getattr(torch.xpu, "is_current_stream_capturing", bool)():
            raise RuntimeError("dpreduce cannot be captured in an XPU graph")
        # Not cached, as a stream from another library may go and leave its address to the next.
        queue = dpctl_api.queue_at(torch.xpu.current_stream(tensor.device).sycl_queue)
        return self._described(tensor, "sycl", queue, self.as_dtype(tensor.dtype))

    def memories(self, arrays: Sequence[Any], like: View) -> list[Any]:
        return [self._memory(tensor, like) for tensor in arrays]

    def _memory(self, tensor: Any, like: View) -> Any:
        storage = tensor.untyped_storage()
        if not storage.nbytes():  # it has no address, and a kernel needs one
            return self._memory(self.empty((1,), BYTE, like).array, like)
        try:
            return dpctl_api.memory_at(storage.data_ptr(), storage.nbytes(), like.place, tensor)
        except ValueError as error:
            raise ValueError(
                "this tensor's memory is not an allocation that its stream's SYCL context knows. "
                "If PyTorch's expandable_segments is on, turn it off"
            ) from error

    def zeroed_memory(self, size: int, like: View) -> Any:
        return self._memory(self.empty((size,), BYTE, like).array.zero_(), like)

    def _allocated(self, shape: tuple[int, ...], dtype: Any, like: View) -> Any:
        return like.array.new_empty(shape, dtype=dtype)

    def from_host(self, array: np.ndarray, like: View) -> View:
        array = held_by_device(array, like)
        fresh = self.empty(array.shape, self.as_dtype(array.dtype), like)
        fresh.array.copy_(as_tensor(array))
        return fresh


XPU = XpuKind()
