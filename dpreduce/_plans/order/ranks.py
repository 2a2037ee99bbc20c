"""Where each quantile lies among the sorted elements, for every method that NumPy has.

The methods are those of Hyndman and Fan, "Sample quantiles in statistical packages" (1996).
"""

import numpy as np

# The constants that each continuous method adds at the lower and the upper end.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
# These give one of the elements, in its own type.
PICKING = ("inverted_cdf", "closest_observation", *_ROUNDINGS)
METHODS = ("linear", "midpoint", "averaged_inverted_cdf", *_CONTINUOUS, *PICKING)


def rank_table(counts: np.ndarray, q: np.ndarray, method: str, real: str) -> np.ndarray:
    """A Rank of select_work.hpp for each count of elements and each quantile, as two integers.

    As in NumPy, the places are computed in the precision of `q`, unless they overflow there.
    """
    n, q = counts.reshape(-1, 1), q.reshape(-1)
    with np.errstate(all="ignore"):
        place = _place(n, q, method).astype("f8", copy=False)
    if q.itemsize < 8 and not (is_finite := np.isfinite(place)).all():
        place = np.where(is_finite, place, _place(n, q.astype("f8"), method))
    place = np.clip(place, 0, np.maximum(n - 1, 0))
    table = np.empty((*place.shape, 2), "i8")
    table[..., 0] = place
    table[..., 1] = (place - table[..., 0]).astype(real).view(f"u{real[1]}")
    return table


def both_ends(table: np.ndarray) -> np.ndarray:
    """A row of ranks that picks the element below each quantile, and then each one above."""
    lower, fraction = table[0].T
    picked = np.concatenate([lower, lower + (fraction != 0)])
    return np.stack([picked, np.zeros_like(picked)], axis=-1)


def _place(counts: np.ndarray, q: np.ndarray, method: str) -> np.ndarray:
    """Each quantile's place among the sorted elements, from zero. It may lie outside them."""
    n, last = counts.astype(q.dtype), (counts - 1).astype(q.dtype)
    if method in _ROUNDINGS:
        return np.asarray(_ROUNDINGS[method](last * q))
    if method == "inverted_cdf":
        return np.asarray(np.ceil(n * q - 1))
    if method == "closest_observation":
        place = n * q - 1 - 0.5
        return np.asarray(np.where(place % 2 == 1, place, np.floor(place) + 1))
    if method == "linear":
        place = exact = last * q
    elif method == "midpoint":
        place = exact = (np.floor(last * q) + np.ceil(last * q)) / 2
    elif method == "averaged_inverted_cdf":
        place = n * q - 1
        exact = np.ceil(place) + (place == np.ceil(place)) / 2
    else:
        alpha, beta = _CONTINUOUS[method]
        place = exact = n * q + (alpha + q * (1 - alpha - beta)) - 1
    # In a narrow type, `last` may have been rounded down.
    return np.asarray(np.where((place >= last) & np.isfinite(place), counts - 1, exact))
