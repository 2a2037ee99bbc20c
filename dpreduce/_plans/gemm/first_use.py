"""Tries a matrix instruction that has never run on hardware, before any result rests on it."""

from collections.abc import Hashable

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.devices import DPAS
from dpreduce._core.dtypes import BFLOAT16, name_of, to_bfloat16
from dpreduce._core.options import Options
from dpreduce._core.warnings import warn
from dpreduce._plans.gemm.checks import Arguments
from dpreduce._plans.gemm.planner.matrix import MATRIX_TEAMS
from dpreduce._plans.gemm.planner.task import ALIGNMENT
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._plans.gemm.problem import pack_scalars
from dpreduce._plans.gemm.top import TopKRequest
from dpreduce._runtime import engine
from dpreduce._runtime.program import Request, Site

UNPROVEN: tuple[str, ...] = (DPAS,)
HALVES = (np.dtype("f2"), BFLOAT16)
# Several instructions in each direction, and a part of one.
ROWS, COLUMNS, DEPTH = 40, 72, 88
BEST = 4  # of each row

_distrusted: dict[Hashable, bool] = {}


def distrusts_matrix_unit(like: View, options: Options) -> bool:
    """Whether products of this array's type, on its device, must keep to the plain kernel."""
    if like.backend != "sycl" or like.dtype not in HALVES or options.matrix_unit is False:
        return False
    key = like.place.sycl_device, like.dtype
    if key not in _distrusted:
        device = Site(like.backend, like.place, Options()).device()
        _distrusted[key] = device.matrix_unit in UNPROVEN and not agrees_with_plain_kernel(like)
        if _distrusted[key]:
            warn(
                f"dpreduce's {name_of(like.dtype)} product with {device.matrix_unit} failed its "
                f"trial on {device.name}, so gemm uses the slower plain kernel there"
            )
    return _distrusted[key]


def agrees_with_plain_kernel(like: View) -> bool:
    # Small whole numbers, so that the order of the additions cannot matter.
    rng = np.random.default_rng(0)
    operands = {}
    for name, shape in ("a", (ROWS, DEPTH)), ("b", (DEPTH, COLUMNS)):
        operands[name] = like.kind.from_host(_in_type(rng.integers(-8, 9, shape), like.dtype), like)

    def run(request: Request, out: View | None, *, matrix_unit: bool) -> np.ndarray:
        options, scalars = Options(matrix_unit=matrix_unit), pack_scalars("f4", 1, 0)
        _, results = engine.run(
            request, options, operands, out, scalars=scalars, alignment=ALIGNMENT
        )
        assert results
        return like.kind.to_host(results[0])

    def product(split_k: int, *, matrix_unit: bool) -> np.ndarray:
        out = like.kind.empty((ROWS, COLUMNS), np.dtype("f4"), like)
        return run(GemmRequest(Arguments(split_k=split_k), None), out, matrix_unit=matrix_unit)

    # The kernel with a generated epilogue reaches the driver through another compiler.
    best = TopKRequest(GemmRequest(Arguments(split_k=1), None), 1, BEST, largest=True)
    try:
        tried = [product(teams, matrix_unit=True) for teams in MATRIX_TEAMS]
        kept = run(best, None, matrix_unit=True)
    except ValueError:  # the driver refused the kernel, and the host has no matrix unit
        return False
    plain = product(1, matrix_unit=False)
    wanted = _in_type(np.sort(plain)[:, : -BEST - 1 : -1], like.dtype)
    return all(np.array_equal(x, plain) for x in tried) and kept.tobytes() == wanted.tobytes()


def _in_type(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return to_bfloat16(numbers) if dtype == BFLOAT16 else numbers.astype(dtype)
