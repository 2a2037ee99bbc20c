"""The short way for a CuPy array. CuPy's own small calls are so quick that Views would show."""

from typing import Any, cast

import cupy

from dpreduce._arrays.cupy_arrays import CUPY
from dpreduce._backends.cuda import CudaLaunch
from dpreduce._core.dtypes import from_numpy, to_numpy
from dpreduce._core.fork import require_runtime
from dpreduce._runtime.repeat import Key, one_launch


def repeat(array: Any, where: Any, out: Any, key: Key) -> Any:
    """None if the call has to go the usual way, which also reports any error."""
    require_runtime("CUDA")
    data = array.data
    place, address = data.device_id, data.ptr
    if where is not True or out is not None or place != cupy.cuda.runtime.getDevice():
        return None
    dtype = from_numpy(array.dtype)
    again = one_launch(key, "cuda", place, dtype, array.shape, array.strides, address % 16)
    if again is None:
        return None
    result = cupy.ndarray(again.shape, to_numpy(again.dtype))
    stream = cupy.cuda.get_current_stream(place).ptr
    launch = cast(CudaLaunch, again.launch)
    return result if launch.again(CUPY, stream, (address, result.data.ptr)) else None
