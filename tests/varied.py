"""Each operator of groups, scans and windows, with data that suits it."""

import numpy as np

REDUCTIONS = {
    "f4": "sum mean var nanmean nanstd max nanmin argmax nanargmin ptp prod logsumexp reduce_hypot "
    "any count_nonzero count",
    "f8": "sum std min",
    "f2": "sum max",
    "i2": "sum mean min argmin ptp all",
    "u8": "max",
    "i8": "var",
    "?": "max count_nonzero vector_norm",
    "c8": "sum nanmean var prod max argmin",
}
CASES = [(code, name) for code, names in REDUCTIONS.items() for name in names.split()]


def values(shape, code, name="", seed=0):
    rng = np.random.default_rng(seed)
    if code == "?" or name in ("any", "all", "count_nonzero"):
        return (rng.random(shape) < 0.7).astype(code)
    if np.dtype(code).kind in "iu":
        return rng.integers(np.iinfo(code).min, np.iinfo(code).max, shape, code)
    x = 1 + rng.normal(size=shape) / 20 if name == "prod" else rng.normal(size=shape).round(2) + 1
    x = (x + 1j * np.roll(x, 1) / 9 if code[0] == "c" else x).astype(code)
    if name.startswith("nan") or name == "count":
        x[rng.random(shape) < 0.1] = np.nan
    return x
