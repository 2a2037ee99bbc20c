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
    """A Rank of select_work.hpp for each count of elements and each quantile, as two integers."""
    n = counts.reshape(-1, 1).astype("f8")
    place = np.clip(_place(n, q.reshape(-1), method), 0, np.maximum(n - 1, 0))
    lower = np.floor(place)
    fraction = (place - lower).astype(real).view(f"u{real[1]}")
    return np.stack([lower.astype("i8"), fraction.astype("i8")], axis=-1)


def _place(n: np.ndarray, q: np.ndarray, method: str) -> np.ndarray:
    """It counts from zero, and may lie outside the elements."""
    if method in _CONTINUOUS:
        alpha, beta = _CONTINUOUS[method]
        return np.asarray(n * q + (alpha + q * (1 - alpha - beta)) - 1)
    place: np.ndarray = (n - 1) * q
    if method == "linear":
        return place
    if method in _ROUNDINGS:
        return np.asarray(_ROUNDINGS[method](place))
    if method == "midpoint":
        return np.asarray((np.floor(place) + np.ceil(place)) / 2)
    if method == "closest_observation":
        return np.asarray(np.rint(n * q) - 1)
    place = n * q - 1
    above: np.ndarray = np.ceil(place)
    return above if method == "inverted_cdf" else above + (above == place) / 2
