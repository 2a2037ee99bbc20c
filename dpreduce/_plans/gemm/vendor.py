"""The array libraries' own matrix products, called on parts of arrays and at full precision."""

import itertools
import math
import os
from typing import Any, cast

import numpy as np

from dpreduce._arrays.base import CudaKind, Kind, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import host
from dpreduce._core import fork
from dpreduce._core.dtypes import BFLOAT16
from dpreduce._core.plan import ceil_div
from dpreduce._plans.gemm.planner.vendor import Vendor

BLAS = Vendor("NumPy's BLAS")
DPNP = Vendor("dpnp.matmul", copies_slices=True)
CUBLAS = Vendor("cuBLAS")
CUDA_R_16BF = 14  # of cudaDataType
BLAS_WORK = 1 << 33  # multiplications of float32 that take two cores about a tenth of a second


def find_vendor(a: View) -> Vendor | None:
    """None if it cannot give float32 from float16, or has been allowed TF32 or bfloat16."""
    if a.backend == "cuda":
        if os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0":
            return None
        if _is_tensor(a):
            return CUBLAS if _torch_is_exact(a.dtype) else None
        # CuPy refuses to capture cuBLAS.
        return None if cast(CudaKind, a.kind).is_capturing(a) else CUBLAS
    # Nothing here could check the precision of PyTorch's product on an Intel GPU.
    if a.dtype.itemsize == 2 or (a.backend == "sycl" and _is_tensor(a)):
        return None
    if os.environ.get("MKL_BLAS_COMPUTE_MODE", "STANDARD").upper() != "STANDARD":
        return None
    return BLAS if a.backend == "host" else DPNP


def multiply(a: View, b: View, out: View) -> None:
    """Each view is a matrix inside its `array`, and `out` is contiguous."""
    if out.strides[0] < out.strides[1]:
        a, b, out = _transposed(b), _transposed(a), _transposed(out)
    if a.backend == "host":
        _multiply_on_host(*(_as_array(x, NUMPY) for x in (a, b, out)))
    elif a.backend == "sycl":
        import dpnp

        dpnp.matmul(_as_array(a), _as_array(b), out=_as_array(out))
    elif _is_tensor(a):
        _multiply_tensors(a, b, out)
    else:
        _multiply_cupy(a, b, out)


def _multiply_on_host(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """In blocks, as BLAS cannot be interrupted."""
    rows, depth = a.shape
    most = BLAS_WORK * max(host.default_threads() // 2, 1) * 4 // out.itemsize // max(depth, 1)
    width = _even_share(b.shape[1], max(math.isqrt(most), most // rows))
    height = _even_share(rows, most // width)
    for top, left in itertools.product(range(0, rows, height), range(0, b.shape[1], width)):
        down, across = slice(top, top + height), slice(left, left + width)
        with fork.guard(), np.errstate(all="ignore"):  # a fork stops its threads
            np.matmul(a[down], b[:, across], out=out[down, across])


def _even_share(size: int, most: int) -> int:
    return ceil_div(size, ceil_div(size, max(most, 1)))


def _transposed(matrix: View) -> View:
    return matrix.part(0, matrix.shape[::-1], matrix.strides[::-1])


def _steps(matrix: View) -> list[int]:
    return [stride // matrix.dtype.itemsize for stride in matrix.strides]


def _as_array(matrix: View, kind: Kind | None = None) -> Any:
    layout = matrix.dtype, matrix.shape, matrix.strides
    return (kind or matrix.kind).strided(matrix.array, matrix.address, *layout)


def _is_tensor(view: View) -> bool:
    return hasattr(view.array, "as_strided")


def _torch_is_exact(dtype: np.dtype) -> bool:
    import torch

    settings = torch.backends.cuda.matmul
    if dtype.itemsize == 2:
        widens = "dtype_out" in torch.ops.aten.mm.overloads()
        return widens and (dtype == BFLOAT16 or not settings.allow_fp16_accumulation)
    if hasattr(settings, "fp32_precision"):
        return dtype.itemsize == 8 or settings.fp32_precision != "tf32"
    return dtype.itemsize == 8 or not settings.allow_tf32


def _multiply_tensors(a: View, b: View, out: View) -> None:
    import torch

    widening = {} if a.dtype == out.dtype else {"out_dtype": torch.float32}
    # Autocast leaves a call with out= alone.
    torch.mm(_as_array(a), _as_array(b), **widening, out=_as_array(out))


def _multiply_cupy(a: View, b: View, out: View) -> None:
    """cupy.matmul would copy slices, round a product of halves, and follow CUPY_TF32."""
    import cupy
    from cupy.cuda import cublas, runtime

    types = {2: runtime.CUDA_R_16F, 4: runtime.CUDA_R_32F, 8: runtime.CUDA_R_64F}
    if a.dtype == BFLOAT16:
        types[2] = CUDA_R_16BF

    def described(matrix: View) -> tuple[int, int, int]:
        return matrix.address, types[matrix.dtype.itemsize], max(_steps(matrix))

    # cuBLAS counts by columns, so to it a matrix in C order is the transpose.
    flips = [int(x.strides[0] < x.strides[1]) for x in (b, a)]
    compute = cublas.CUBLAS_COMPUTE_64F if out.dtype.itemsize == 8 else cublas.CUBLAS_COMPUTE_32F
    one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)
    with cupy.cuda.Device(a.place) as device:
        cublas.gemmEx(
            device.cublas_handle,
            *flips,
            *(out.shape[1], out.shape[0], a.shape[1]),
            *(one.ctypes.data, *described(b), *described(a)),
            *(zero.ctypes.data, *described(out)),
            *(compute, cublas.CUBLAS_GEMM_DEFAULT),
        )
