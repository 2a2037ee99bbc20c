"""pandas' nullable columns, and frames that have any. NumPy would make them floats or objects."""

from typing import Any

import numpy as np


def is_from_pandas(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] == "pandas" for base in kind.__mro__)


def is_nullable(value: Any) -> bool:
    """And of numbers alone."""
    if not hasattr(value, "isna") or not is_from_pandas(type(value)):
        return False
    types = [column.dtype for column in _columns(value)]
    stored = [getattr(own, "numpy_dtype", own) for own in types]
    numeric = all(isinstance(own, np.dtype) and own.kind in "biuf" for own in stored)
    return numeric and any(hasattr(own, "numpy_dtype") for own in types)


def common_type(value: Any) -> np.dtype:
    return np.result_type(*map(_stored_type, _columns(value)))


def has_gaps(value: Any) -> bool:
    return bool(np.asarray(value.isna()).any())


def is_vector_with_gaps(value: Any) -> bool:
    """Such as a Series, whose `argmax` and `argmin` skip them, in pandas and in NumPy."""
    return is_from_pandas(type(value)) and value.ndim == 1 and has_gaps(value)


def as_masked(value: Any) -> np.ndarray:
    """Of integers or booleans."""
    values = _joined(value, [_numbers(x).astype(common_type(value)) for x in _columns(value)])
    return np.ma.MaskedArray(values, np.asarray(value.isna()))


def with_nan_for_gaps(value: Any, *, may_round: bool = False) -> np.ndarray:
    dtype = common_type(value)
    if dtype.kind != "f" and has_gaps(value):
        if dtype.kind == "b":
            raise TypeError(
                "these booleans have gaps, which are neither true nor false; use fillna"
            )
        dtype = np.dtype("f8")
    columns = []
    for column in _columns(value):
        numbers = _numbers(column)
        columns.append(numbers.astype(dtype))
        if dtype.kind == "f":
            if numbers.dtype.kind in "iu" and not may_round:
                _require_exact(numbers, columns[-1])
            columns[-1][np.asarray(column.isna())] = np.nan
    return _joined(value, columns)


def _require_exact(integers: np.ndarray, floats: np.ndarray) -> None:
    with np.errstate(invalid="ignore"):
        exact = (floats.astype(integers.dtype) == integers).all()
    if not exact:
        raise ValueError(
            "gaps or float columns would turn these integers into floats, and round them. Give a "
            "nan-function the integer columns alone, or convert with astype('Float64')"
        )


def _columns(value: Any) -> list[Any]:
    return [column for _, column in value.items()] if value.ndim == 2 else [value]


def _stored_type(column: Any) -> np.dtype:
    stored: np.dtype = np.dtype(getattr(column.dtype, "numpy_dtype", column.dtype))
    return stored


def _numbers(column: Any) -> np.ndarray:
    dtype = _stored_type(column)
    return np.asarray(column.to_numpy(dtype, na_value=dtype.type(0)))


def _joined(value: Any, columns: list[np.ndarray]) -> np.ndarray:
    return np.stack(columns).T if value.ndim == 2 else columns[0]
