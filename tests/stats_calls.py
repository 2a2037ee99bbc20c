"""Calls of stats that are judged by the oracle."""

import numpy as np
from calls import sample
from oracle import check

import dpreduce as dr
from dpreduce._plans.reduce.fields import FIELDS

# What reaches each tuple of operators.
MIXES = {"summary": FIELDS[:7], "nansummary": FIELDS[10:16], "census": FIELDS}


def check_stats(lib, data, names, axis=None, *, where=True, array=None, ddof=0, **keywords):
    array = lib.put(data) if array is None else array
    mask = where if where is True else lib.put(where)
    got = dr.stats(array, names, axis, where=mask, ddof=ddof, **keywords)
    assert got._fields == tuple(names)
    for name, field in zip(names, map(lib.get, got), strict=True):
        if where is not True and ("arg" in name or name.endswith(("min", "max", "ptp", "zero"))):
            check_masked(field, name, data, axis, where)
            continue
        extra = {"ddof": ddof} if name.endswith(("var", "std")) else {}
        check(
            field,
            name,
            data,
            axis,
            fp64=lib.fp64,
            **extra,
            **keywords,
            **({} if where is True else {"where": where}),
        )


def check_masked(got, name, data, axis, where):
    """The single function takes no mask, so each slice is checked with its elements alone."""
    rows, masks = (np.moveaxis(x, axis, -1).reshape(-1, data.shape[axis]) for x in (data, where))
    for result, row, mask in list(zip(got.ravel(), rows, masks, strict=True))[::5]:
        if "arg" in name:
            assert mask[result]
            result = mask[:result].sum()
        check(np.asarray(result), name, row[mask])


def with_gaps(dtype, shape):
    """Some slices along each axis have NaN, and some have none."""
    data = sample("nanmean", dtype, shape)
    clean = sample("mean", dtype, shape)
    data[::3], data[:, ::3] = clean[::3], clean[:, ::3]
    return data
