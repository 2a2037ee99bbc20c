"""Tensors that claim to be on an XPU. They are CPU tensors in a SYCL CPU device's memory, so
dpreduce reaches them as it would real ones: through a raw pointer, and the address of an in-order
queue."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import dpctl
import dpctl.memory
import torch

QUEUE = dpctl.SyclQueue("cpu", property="in_order")
_allocations = []  # PyTorch would lend freed memory only to later work on the stream


class XpuTensor(torch.Tensor):
    is_cpu, is_xpu = False, True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        """PyTorch's own work is ordered after dpreduce's, and its results are on the device."""
        if function.__name__ == "new_empty":
            return empty(args[1], kwargs["dtype"])
        if function.__name__ not in DESCRIPTIONS:
            QUEUE.wait()
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
            if function.__name__ == "cpu":
                return result.as_subclass(torch.Tensor).clone()
            if not isinstance(result, torch.Tensor) or type(result) is cls:
                return result
            shares = result.untyped_storage().data_ptr() in {x._pointer for x in _allocations}
            return result.as_subclass(cls) if shares else put(result)


DESCRIPTIONS = ("__get__", "stride", "data_ptr", "untyped_storage", "resolve_neg", "resolve_conj")


def empty(shape, dtype):
    size = torch.Size(shape).numel() * dtype.itemsize
    _allocations.append(dpctl.memory.MemoryUSMShared(max(size, 16), queue=QUEUE))
    flat = torch.frombuffer(_allocations[-1], dtype=torch.uint8)[:size]
    return flat.view(dtype).reshape(shape).as_subclass(XpuTensor)


def put(data):
    data = torch.as_tensor(data)
    fresh = empty(data.shape, data.dtype)
    fresh.copy_(data)
    return fresh


@contextmanager
def as_if_present():
    # A DPCTLSyclQueueRef is the address of a sycl::queue, as PyTorch's sycl_queue is.
    stream = SimpleNamespace(sycl_queue=QUEUE.addressof_ref())
    with mock.patch.multiple(
        torch.xpu,
        current_stream=lambda device: stream,
        is_current_stream_capturing=lambda: False,
        Stream=lambda: stream,
        stream=nullcontext,
        create=True,
    ):
        yield
    QUEUE.wait()
