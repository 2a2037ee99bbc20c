"""The short way for a CuPy array. CuPy's own small calls are so quick that Views would show."""

from typing import Any, cast

import cupy

from dpreduce._arrays.cupy_arrays import CUPY
from dpreduce._backends.cuda import CudaLaunch
from dpreduce._core.dtypes import from_numpy, to_numpy
from dpreduce._core.fork import require_runtime
from dpreduce._runtime.repeat import Arguments, one_launch


def repeat(array: Any, arguments: Arguments) -> Any:
    """None if the call has to go the usual way, which also reports any error."""
    require_runtime("CUDA")
    data = array.data
    place, address = data.device_id, data.ptr
    if place != cupy.cuda.runtime.getDevice():
        return None
    dtype = from_numpy(array.dtype)
    prepared = one_launch(
        *arguments, "cuda", place, dtype, array.shape, array.strides, address % 16
    )
    if prepared is None:
        return None
    result = cupy.ndarray(prepared.shape, to_numpy(prepared.written))
    stream = cupy.cuda.get_current_stream(place).ptr
    launch = cast(CudaLaunch, prepared.launch)
    return result if launch.again(CUPY, stream, address, result.data.ptr) else None
