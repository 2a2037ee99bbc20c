"""cov and corrcoef. The data are centred a panel at a time, on their way into `gemm`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._composites import as_views
from dpreduce._core.codes import BFLOAT, COMPLEX, is_inexact, part_of, size_of
from dpreduce._core.dtypes import code_of, dtype_of, on_device, promoted, to_numpy
from dpreduce._core.help import array_function
from dpreduce._core.options import current
from dpreduce._core.plan import ceil_div
from dpreduce._core.warnings import warn
from dpreduce._functions.call import summary
from dpreduce._functions.products import gemm
from dpreduce._plans.reduce import rules
from dpreduce._recording.function import fuse
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.program import Site
from dpreduce._runtime.tracing import untraceable

# A CPU's panel stays in its last cache.
PANEL_BYTES = {"cpu": 8 << 20, "gpu": 64 << 20}
NARROWEST_PANEL = 512
STRIPS, LOWEST_STRIP = 4, 64
FEW_RESULTS = 16  # a product would waste most of its tile
_MATRIX = "array: A square matrix beside the input, with a row for each variable."
_TEXTS = {
    **dict.fromkeys(["m", "x"], "array_like: One variable, or a matrix of them."),
    "y": "array_like, optional: Further variables, with as many observations.",
    "rowvar": "bool: Whether each row is a variable. Otherwise each column is.",
    "bias": "bool: Whether `ddof` is 0 by default, and not 1.",
    "fweights": "array_like of int, optional: How often each observation occurred.",
    "aweights": "array_like, optional: The importance of each observation.",
    "dtype": "data-type, optional: The result's type. The default is double precision, where the "
    "device has that.",
}


class _Variables(NamedTuple):
    """The real or the imaginary parts of some, each with its mean."""

    data: View
    in_rows: bool
    imaginary: bool
    mean: View

    def observations(self, start: int, stop: int) -> View:
        key = np.s_[..., start:stop] if self.in_rows else np.s_[start:stop]
        return self.data.kind.view(self.data.array[key])


def _rows(x: Any, in_rows: bool, imaginary: bool, dtype: Any) -> Any:
    x = (x.imag if imaginary else x.real).astype(dtype)
    return np.atleast_2d(x) if in_rows else x.T


@fuse
def _mean(x: Any, in_rows: bool, imaginary: bool, dtype: Any, weights: Any) -> Any:
    """Taken relative to a value near the data, so that a constant's deviations are exactly zero."""
    rows = _rows(x, in_rows, imaginary, dtype)
    has_first = weights is None and rows.shape[1]  # with weights, the first may not count
    near = rows[:, :1] if has_first else np.average(rows, 1, weights, keepdims=True)
    return near + np.average(rows - near, 1, weights, keepdims=True)


@fuse
def _centred(x: Any, in_rows: bool, imaginary: bool, mean: Any, weights: Any) -> Any:
    deviations = _rows(x, in_rows, imaginary, mean.dtype) - mean
    return deviations if weights is None else deviations * weights


@fuse
def _few_products(first: _Variables, second: _Variables, weights: Any) -> Any:
    return (_centred(*first, weights)[:, None] * _centred(*second, None)).sum(2)


@fuse
def _combined_weights(fweights: Any, aweights: Any, dtype: Any, ddof: int) -> Any:
    """With the degrees of freedom that they leave."""
    f, a = (None if w is None else w.astype(dtype).reshape(-1) for w in (fweights, aweights))
    weights = f if a is None else a if f is None else f * a
    total = weights.sum()  # type: ignore[union-attr]
    return weights, total - (ddof if a is None or not ddof else ddof * (weights * a).sum() / total)


@fuse
def _finished(blocks: Sequence[Any], freedom: float, dtype: Any) -> Any:
    """They are the products of real parts, or of each pair of a real and an imaginary one."""
    if len(blocks) == 1:
        return (blocks[0] / freedom).astype(dtype)
    re, im = (blocks[0] + blocks[3]) / freedom, (blocks[2] - blocks[1]) / freedom
    return (re + im * 1j).astype(dtype)


@fuse
def _normalised(c: Any) -> Any:
    if not c.ndim:
        return c / c
    spread = np.sqrt(c.diagonal().real)
    r = c / spread[:, None] / spread
    return r.real.clip(-1, 1) + 1j * r.imag.clip(-1, 1) if c.dtype.kind == "c" else r.clip(-1, 1)


def _products(first: _Variables, second: _Variables, length: int, weights: View | None) -> View:
    kind, rows = first.data.kind, (first.mean.shape[0], second.mean.shape[0])
    if rows[0] * rows[1] <= FEW_RESULTS or not length:
        return view_of(_few_products(first, second, weights))
    device = Site(first.data.backend, first.data.place, current.get()).device()
    most = PANEL_BYTES["cpu" if device.architecture == "cpu" else "gpu"]
    width = max(most // (max(rows) * first.mean.dtype.itemsize) & -64, NARROWEST_PANEL)
    total = kind.empty(rows, first.mean.dtype, first.mean)
    # Of a symmetric result, each strip of rows is computed only from the diagonal on.
    height = max(ceil_div(rows[0], STRIPS), LOWEST_STRIP) if second is first else rows[0]
    strips = [np.s_[top : top + height, top:] for top in range(0, rows[0], height)]
    for start in range(0, length, width):
        own = weights and kind.view(weights.array[start : start + width])
        a = _centred(first.observations(start, start + width), *first[1:], own)
        same = second is first and not weights
        b = a if same else _centred(second.observations(start, start + width), *second[1:], None)
        across = kind.present(kind.transposed(view_of(b), (1, 0)))
        for own_rows, columns in strips:
            part = kind.present(total)[own_rows, columns]
            gemm(a[own_rows], across[:, columns], beta=bool(start), c=part, out=part)
    for own_rows, _ in strips[:-1]:
        upper = kind.transposed(kind.view(total.array[own_rows, own_rows.stop :]), (1, 0))
        kind.assign(kind.view(total.array[own_rows.stop :, own_rows]), upper)
    return total


def _checked_weights(name: str, weights: Any, length: int) -> None:
    if type(weights) is not View or len(weights.shape) != 1:
        raise ValueError(f"{name} must have one dimension")
    if name == "fweights" and weights.dtype.kind not in "iu":
        raise TypeError("fweights must be integer")
    if weights.shape != (length,):
        raise ValueError(
            f"incompatible numbers of samples and {name}: {length}, {weights.shape[0]}"
        )
    if length and summary(rules.MIN, weights) < 0:
        raise ValueError(f"{name} cannot be negative")


def _shapes(arrays: dict[str, View], rowvar: bool) -> Iterator[tuple[int, int]]:
    """Each one's variables and observations."""
    for name, view in arrays.items():
        if len(view.shape) > 2:
            raise ValueError(f"{name} has more than 2 dimensions")
        rows, columns = (1, 1, *view.shape)[-2:]
        yield (rows, columns) if rowvar or len(view.shape) < 2 else (columns, rows)


@array_function(_MATRIX, _TEXTS)
@untraceable
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    """The covariance matrix of the variables in `m` and `y`.

    `ddof` is 1 by default, and must be an integer.

    Examples
    --------
    >>> dr.cov([[0, 1, 2], [4, 2, 0]])
    array([[ 1., -2.],
           [-2.,  4.]])
    """
    if current.get().explain:
        raise TypeError("cov and corrcoef make a call of gemm for each panel, and have no one plan")
    if ddof is not None and not isinstance(ddof, int | np.integer):
        raise ValueError("ddof must be integer")
    require_one_unit(m=m, y=y)
    listed = (np.asarray(x) if np.isscalar(x) else x for x in (m, y))
    m, y, fweights, aweights = as_views(
        m=next(listed), y=next(listed), fweights=fweights, aweights=aweights
    )
    arrays, kind = {"m": m} | ({"y": y} if y else {}), m.kind
    counts, lengths = zip(*_shapes(arrays, rowvar), strict=True)
    fp64 = Site(m.backend, m.place, current.get()).device().fp64
    code = on_device("f8", fp64)
    if not counts[0]:
        return kind.present(kind.empty((0, 0), dtype_of(code), m))
    if len(set(lengths)) > 1:
        raise ValueError(f"m has {lengths[0]} observations, and y has {lengths[1]}")
    for view in arrays.values():
        code = on_device(promoted(code, code_of(view.dtype, "cov does not support the type")), fp64)
    code = code if dtype is None else code_of(kind.as_dtype(dtype), "unsupported dtype=")
    if not is_inexact(code):
        raise TypeError("cov needs a floating-point or complex dtype=")
    if fweights is not None or aweights is not None:  # as in dpnp, these are of the widest type
        code = on_device(promoted(code, "f8"), fp64)
    real = np.dtype(f"f{max(size_of(part_of(code)), 4)}")

    ddof, weights = int(not bias if ddof is None else ddof), None
    freedom = float(lengths[0] - ddof)
    for name, given in ("fweights", fweights), ("aweights", aweights):
        if given is not None:
            _checked_weights(name, given, lengths[0])
    if fweights or aweights:
        weights, left = map(view_of, _combined_weights(fweights, aweights, real, ddof))
        freedom = summary(rules.SUM, left)
    if freedom <= 0:
        warn("Degrees of freedom <= 0 for slice")

    def variables(view: View, imaginary: bool) -> _Variables:
        in_rows = bool(rowvar) or len(view.shape) < 2
        view = view if view.shape else kind.view(view.array[None])
        return _Variables(
            view, in_rows, imaginary, view_of(_mean(view, in_rows, imaginary, real, weights))
        )

    parts = (False, True) if code in COMPLEX else (False,)
    groups = [[variables(view, imaginary) for imaginary in parts] for view in arrays.values()]
    places = [
        slice(end - count, end)
        for count, end in zip(counts, itertools.accumulate(counts), strict=True)
    ]
    like = kind.leader([x for x in (m, y, fweights, aweights) if x])
    result = kind.empty((sum(counts),) * 2, dtype_of(code), like)
    for (row, first), (column, second) in itertools.product(
        zip(places, groups, strict=True), repeat=2
    ):
        blocks = [
            _products(*pair, lengths[0], weights) for pair in itertools.product(first, second)
        ]
        block = view_of(_finished(blocks, max(freedom, 0.0), to_numpy(dtype_of(code))))
        kind.assign(kind.view(result.array[row, column]), block)
    return kind.present(result if sum(counts) != 1 else kind.view(result.array[0, 0, ...]))


@array_function(_MATRIX, _TEXTS)
@untraceable
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    """Pearson's correlation coefficients of the variables in `x` and `y`.

    Examples
    --------
    >>> dr.corrcoef([[0, 1, 2], [4, 2, 0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    wanted = None if dtype is None else kind_of(x).as_dtype(dtype)
    if wanted is None or code_of(wanted, "unsupported dtype=") not in ("f2", BFLOAT):
        return _normalised(view_of(cov(x, y, rowvar, dtype=dtype)))
    # The covariances could overflow in half precision.
    wide = view_of(corrcoef(x, y, rowvar, dtype="f4"))
    result = wide.kind.empty(wide.shape, wanted, wide)
    wide.kind.assign(result, wide)
    return wide.kind.present(result)
