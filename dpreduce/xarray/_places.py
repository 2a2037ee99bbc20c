"""Where data lie. Labels, weights and other small arrays go to the data."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._core.options import Options, current
from dpreduce._runtime.arguments import companion, view_of
from dpreduce._streaming.dask_tasks import task_on


def on_host(array: Any) -> Any:
    view = view_of(array.compute() if is_lazy(array) else array)
    return view.kind.to_host(view)


def beside(array: Any, data: Any, name: str = "the weights") -> Any:
    # To take a view of a fused function's array would compute it.
    if is_lazy(data) or (isinstance(data, np.ndarray) and isinstance(array, np.ndarray)):
        return array
    view = companion(name, array.compute() if is_lazy(array) else array, view_of(data))
    return view.kind.present(view)


def together(*arrays: Any) -> list[Any]:
    """If one of the operands lies on a device, those on the host are copied there."""
    on_devices = [x for x in arrays if not (isinstance(x, np.ndarray | np.generic) or is_lazy(x))]
    if not on_devices:
        return list(arrays)
    first = on_devices[0]
    return [x if x is first else beside(x, first, "the other operand") for x in arrays]


def held_type(dtype: Any, data: Any) -> np.dtype:
    """The type itself, or single precision where the data's device has no other."""
    wanted: np.dtype = np.dtype(dtype)
    if getattr(getattr(data, "sycl_device", None), "has_aspect_fp64", True):
        return wanted
    return np.dtype({"d": "f4", "D": "c8"}.get(wanted.char, wanted))


def as_task(function: Callable[..., Any], *constants: Any) -> Callable[..., Any]:
    """For Dask to call on chunks, which follow the constants. The caller's options go with it."""
    return functools.partial(_run_task, function, constants, current.get())


def _run_task(
    function: Callable[..., Any], constants: tuple[Any, ...], options: Options, *chunks: Any
) -> Any:
    with task_on(chunks, options):
        return function(*constants, *chunks)
