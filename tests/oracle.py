"""Answers from exact or extended-precision arithmetic, and how far a result may be from them."""

import warnings

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
SELECTIONS = ("max", "min", "amax", "amin", "nanmax", "nanmin")
SUMS = ("sum", "mean", "nansum", "nanmean", "vecdot")
SPREADS = ("var", "std", "nanvar", "nanstd")
POWERS = ("skew", "kurtosis", "nanskew", "nankurtosis")
PAIRS = ("covariance", "correlation", "nancovariance", "nancorrelation")


def _nanarg(extreme):
    def first_best(x, axis, keepdims=False):
        return np.argmax(x == extreme(x, axis=axis, keepdims=True), axis=axis, keepdims=keepdims)

    return first_best


def _as_float(x):
    return x if x.dtype.kind in "fc" else x.astype("f8")


def _logsumexp(x, axis, keepdims=False):
    x = _as_float(x)
    peak = np.max(x, axis=axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.sum(np.exp(x - peak), axis=axis, keepdims=keepdims)
    return np.log(total) + peak.reshape(np.shape(total))


def _norm(x, axis, keepdims=False, ord=2):
    x, along = _as_float(x), {"axis": axis, "keepdims": keepdims}
    if ord == 0:
        return np.sum(x != 0, **along).astype(x.real.dtype)
    if ord == 2:
        return np.sqrt(np.sum(x.real**2 + x.imag**2, **along))
    if abs(ord) == np.inf:
        return np.max(abs(x), initial=0, **along) if ord > 0 else np.min(abs(x), **along)
    return np.sum(abs(x) ** ord, **along) ** (1 / x.real.dtype.type(ord))


def _hypot(x, axis, keepdims=False):
    norm = _norm(x, axis, keepdims)
    return np.where(np.isinf(x).any(axis=axis, keepdims=keepdims), np.inf, norm)


def _vecdot(x, axis, other):
    products = (x.conj() if x.dtype.kind == "c" else x) * other
    return np.sum(products, axis=axis, dtype=products.dtype)


def _average(x, axis, weights=None, keepdims=False):
    weights = None if weights is None else np.broadcast_to(weights, x.shape)
    if weights is None:
        return np.mean(x, axis=axis, keepdims=keepdims)
    return np.average(x, axis, weights, keepdims=keepdims)


def _nanaverage(x, axis, weights=None, keepdims=False):
    if weights is None:
        return np.nanmean(x, axis=axis, keepdims=keepdims)
    return _average(np.where(x == x, x, 0), axis, np.where(x == x, weights, 0), keepdims)


def _spread(name):
    """NumPy's own give inf or 0 for no degrees of freedom, and nanvar ignores `mean`'s type."""

    def spread(x, axis, keepdims=False, ddof=0, where=True, mean=None, dtype=None):
        x = _as_float(x)
        counted = np.broadcast_to(where, x.shape) & ~(np.isnan(x) & name.startswith("nan"))
        count = counted.sum(axis=axis, keepdims=True)
        if mean is None:
            mean = np.sum(x, axis=axis, keepdims=True, where=counted) / count.astype(x.dtype)
        gaps = x - mean
        squares = np.sum(gaps.real**2 + gaps.imag**2, axis=axis, keepdims=keepdims, where=counted)
        count = count.reshape(np.shape(squares))
        result = np.where((count > ddof) & (count > 0), squares / (count - ddof), np.nan)
        return np.asarray(np.sqrt(result) if "std" in name else result, dtype or squares.dtype)

    return spread


def _deviations(x, axis, counted):
    """From the mean, and zero where an element is left out."""
    along = {"axis": axis, "keepdims": True, "where": counted}
    x = _as_float(x)
    x = x - np.min(x, initial=np.inf, **along)  # so that equal elements leave exactly nothing
    return np.where(counted, x - np.sum(x, **along) / np.sum(counted, axis, keepdims=True), 0)


def _moment(name):
    def moment(x, axis, keepdims=False, where=True, other=None, ddof=1):
        y, skips = x if other is None else other, name.startswith("nan")
        counted = np.broadcast_to(where, x.shape) & ~(skips & (np.isnan(x) | np.isnan(y)))
        a, b = _deviations(x, axis, counted), _deviations(y, axis, counted)
        a = a.astype(np.result_type(x.dtype, y.dtype) if x.dtype.kind == "f" else "f8")
        n, aa, bb, ab, cubes, fourths = (
            np.sum(terms, axis, keepdims=keepdims, dtype=a.dtype)
            for terms in (counted, a * a, b * b, a * b, a**3, a**4)
        )
        return {
            "skew": cubes / aa * np.sqrt(n / aa),
            "kurtosis": fourths / aa * n / aa - 3,
            "covariance": np.where((n > ddof) & (n > 0), ab / (n - ddof), np.nan),
            "correlation": ab / np.sqrt(aa) / np.sqrt(bb),
        }[name.removeprefix("nan")]

    return moment


OWN = {
    **{name: _moment(name) for name in (*POWERS, *PAIRS)},
    "nanargmax": _nanarg(np.nanmax),
    "nanargmin": _nanarg(np.nanmin),
    "logsumexp": _logsumexp,
    "reduce_hypot": _hypot,
    "vector_norm": _norm,
    "vecdot": _vecdot,
    "average": _average,
    "nanaverage": _nanaverage,
    "count": lambda x, axis, **along: np.sum(x == x, axis, **along),
    **{name: _spread(name) for name in SPREADS},
}


def _call(name, data, axis, keywords, convert):
    """Converts every array of numbers first."""
    converted = {
        key: convert(value) if key in ("weights", "other", "mean") else value
        for key, value in keywords.items()
        if value is not None
    }
    return np.asarray((OWN.get(name) or getattr(np, name))(convert(data), axis=axis, **converted))


def _extended(x):
    x = np.asarray(x)
    x = x.astype("f4") if x.dtype == BFLOAT16 else x
    return x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)


def _result_type(name, data, axis, keywords):
    def stand_in(x):
        if not isinstance(x, np.ndarray):
            return x
        return np.ones(x.shape, "f2" if x.dtype == BFLOAT16 else x.dtype)

    dtype = _call(name, data, axis, keywords, stand_in).dtype.newbyteorder("=")
    return BFLOAT16 if data.dtype == BFLOAT16 and dtype == "f2" else dtype


def _scale(name, data, axis, keywords, want):
    """What the accumulator's rounding errors are relative to."""
    keywords = {key: abs(value) if key == "initial" else value for key, value in keywords.items()}
    if name in SUMS or name.endswith("average"):
        scale = _call(name, data, axis, keywords, lambda x: abs(_extended(x)))
        if keywords.get("weights") is None:
            return scale
        weights = np.broadcast_to(_extended(keywords["weights"]), data.shape)
        along = {"axis": axis, "keepdims": keywords.get("keepdims", False)}
        return (scale + abs(want)) * abs(weights).sum(**along) / abs(weights.sum(**along))
    if "covariance" in name:
        sides = data, keywords["other"]
        both = keywords.get("where", True) & (sides[0] == sides[0]) & (sides[1] == sides[1])
        own = (
            _call(name, x, axis, keywords | {"other": x, "where": both}, _extended) for x in sides
        )
        return np.sqrt(next(own)) * np.sqrt(next(own))
    if name in POWERS or name in PAIRS:
        return 4 + 2 * abs(want)
    if "prod" in name:
        return abs(want) * max(data.size / max(want.size, 1), 1) ** 0.5
    if name == "logsumexp":
        return 1 + abs(want) / 16
    return abs(want) / min(abs(keywords.get("ord") or 1), 1)


def on_device(dtype, fp64):
    dtype = np.dtype(dtype)
    return dtype if fp64 else np.dtype({"d": "f4", "D": "c8"}.get(dtype.char, dtype))


def check(got, name, data, axis=None, *, result=None, note="", fp64=True, **keywords):
    """Asserts the shape, type and values of a result, from a device with or without float64."""
    note = f"{name} of {data.dtype}{data.shape}, strides {data.strides}, axis={axis} {note}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dtype = np.dtype(result or _result_type(name, data, axis, keywords)).newbyteorder("=")
        dtype = on_device(dtype, fp64)
        assert got.dtype == dtype, f"{note}: got {got.dtype}, want {dtype}"
        if dtype.kind in "biu" or name in SELECTIONS:

            def widened(x):
                return x.astype("f4") if x.dtype == BFLOAT16 else x

            want = _call(name, data, axis, keywords, widened)
            assert got.shape == want.shape, note
            np.testing.assert_array_equal(widened(got), want, note)
            return
        keywords.pop("dtype", None)
        if name in (*SPREADS, *POWERS) and data.dtype.kind in "iu" and not fp64:
            data = data.astype("f4")
        if name in SPREADS and data.dtype.kind in "iu" and data.size and "mean" not in keywords:
            # 64-bit integers leave no spare digits.
            data = _extended(data) - _extended(data).min(axis=axis, keepdims=True)
        want = _call(name, data, axis, keywords, _extended)
        assert got.shape == want.shape, note

        limits = ml_dtypes.finfo(dtype)
        bound = 2e-6 * 2.0**-29 if limits.bits == 64 else 2e-6
        tolerance = bound * _scale(name, data, axis, keywords, want)
        tolerance += float(limits.eps) * abs(want) + 2 * float(limits.smallest_subnormal)
        if name == "vecdot":  # each product that underflows is rounded on its own
            tolerance += data.size / max(want.size, 1) * float(limits.smallest_subnormal)
        got, rounded = _extended(got), _extended(want.astype("f4" if dtype == BFLOAT16 else dtype))
        good = np.isfinite(want) & (abs(got - want) <= tolerance)
        good |= (got == rounded) | (np.isnan(got) & np.isnan(want))
        if name in SPREADS and not fp64:
            # The squares of wide integers can overflow float32.
            squares = want ** (2 if "std" in name else 1) * data.size / max(want.size, 1)
            good |= ~np.isfinite(got) & (squares > np.finfo("f4").max / 4)
        if dtype.kind == "c":
            # Which part of a product with an infinity is NaN depends on the order.
            good |= ~np.isfinite(got) & ~np.isfinite(rounded)
    assert good.all(), f"{note}: got {got[~good][:3]}, want {want[~good][:3]}"


def _in_long_doubles(x):
    return np.asarray(x).astype("f8").astype(np.longdouble)


def _expected_rows(name, data, axis, weight=1, bias=0, eps=1e-5):
    """The answer, and what its rounding errors are relative to."""
    x, along = _in_long_doubles(data), {"axis": axis, "keepdims": True}
    if "softmax" in name:
        gaps = x - x.max(**along)
        logs = gaps - np.log(np.exp(gaps).sum(**along))
        spread = 1 + np.nan_to_num(abs(gaps), posinf=0) / 8
        return (np.exp(logs), np.exp(logs) * spread) if name == "softmax" else (logs, spread)
    if name == "layer_norm":
        x = x - x.min(**along)
        for _ in range(2):  # down a long column, NumPy's sum loses more than the spare digits
            x -= x.mean(**along)
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
    row = [size if d in axes else 1 for d, size in enumerate(x.shape)]
    weight, bias = (_in_long_doubles(t).reshape(row) if np.ndim(t) else t for t in (weight, bias))
    unit = x / np.sqrt((x * x).mean(**along) + eps)
    return unit * weight + bias, (abs(unit) + (name == "layer_norm")) * abs(weight) + abs(bias)


def check_rows(got, name, data, axis=-1, note="", fp64=True, **keywords):
    dtype = on_device("f8", fp64) if data.dtype.kind in "biu" else data.dtype.newbyteorder("=")
    note = f"{name} of {data.dtype}{data.shape}, strides {data.strides}, axis={axis} {note}"
    assert (got.shape, got.dtype) == (data.shape, dtype), note
    limits, double = ml_dtypes.finfo(dtype), dtype == "f8"
    with np.errstate(all="ignore"):
        want, scale = _expected_rows(name, data, axis, **keywords)
        tolerance = 2e-6 * 2.0 ** (-29 * double) * scale + float(limits.eps) * abs(want)
        tolerance += max(float(limits.smallest_subnormal), 1e-307 if double else 3e-38)
        got = _in_long_doubles(got)
        good = (abs(got - want) <= tolerance) & np.isfinite(want)
        good |= (got == want) | (np.isnan(got) & np.isnan(want))
    assert good.all(), f"{note}: got {got[~good][:3]}, want {want[~good][:3]}"
