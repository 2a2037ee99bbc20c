"""Dask arrays in groups, histograms, quantiles, top-k, scans and windows."""

import numpy as np
import pytest

import dpreduce as dr

da = pytest.importorskip("dask.array")
X = np.random.default_rng(0).normal(size=(40, 6, 9)).astype("f4")
LABELS = np.arange(40) % 5 - 1
CALLS = {
    "groups": lambda x: dr.group_reduce(x, LABELS, "argmax", size=6),
    "a list": lambda x: dr.group_reduce(x, LABELS, ["mean", "std"], ddof=1, where=x > -1),
    "weights": lambda x: dr.group_reduce(x, LABELS, dr.average, weights=np.arange(40.0)),
    "two axes": lambda x: dr.group_reduce(x, np.eye(9, 40, dtype=int), "sum", axis=(2, 0)),
    "segments": lambda x: dr.segment_reduce(x, [0, 0, 7, 9], "max", axis=-1, fill_value=0),
    "median": lambda x: dr.median(x),
    "quantiles": lambda x: dr.nanquantile(x, [0.1, 0.5], (0, 2), keepdims=True),
    "top_k": lambda x: dr.top_k(x, 3, axis=1),
    "cumsum": lambda x: dr.cumsum(abs(x)),
    "a scan with a start": lambda x: dr.cumulative_sum(abs(x), axis=2, include_initial=True),
    "a reversed scan": lambda x: dr.scan(x.round(), ["argmax", "var"], axis=0, reverse=True),
    "a masked scan": lambda x: dr.scan(x + 9, "mean", axis=1, where=x > -1),
    "windows": lambda x: dr.moving(x, 17, ["argmin", "max"], axis=0, center=True, min_count=3),
    "long windows": lambda x: dr.moving(x + 9, 99, "mean", min_count=2, where=x > -1),
    "bincount": lambda x: dr.bincount(abs(x[:, 0, 0] * 9).astype("i4"), x[:, 1, 1]),
    "histogram": lambda x: dr.histogram(x, 7, density=True)[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_lazy_result_is_that_of_the_whole(name):
    lazy, wanted = CALLS[name](da.from_array(X, (13, 4, 5))), CALLS[name](X)
    for got, want in (
        zip(lazy, wanted, strict=True) if isinstance(lazy, tuple) else [(lazy, wanted)]
    ):
        assert (type(got), got.shape, got.dtype) == (da.Array, want.shape, want.dtype)
        np.testing.assert_allclose(got.compute(), want, rtol=1e-6, strict=True)


def test_chunks_stay_on_their_device(lib):
    if lib.module == "torch":
        pytest.skip("Dask cannot hold tensors")
    x = da.from_array(lib.put(X), (40, 4, 5), asarray=False, name=False)
    (chunk,) = da.compute(dr.median(x, 0).to_delayed()[1, 1], scheduler="sync")
    assert type(chunk) is type(lib.put(X))
    np.testing.assert_array_equal(lib.get(chunk), np.median(X, 0)[4:, 5:])


def test_bad_arguments_raise_before_any_chunk_is_computed():
    x = da.ones(6, chunks=2).map_blocks(lambda chunk: 1 / 0, meta=np.ones(0))
    for call, message in (
        (lambda: dr.group_reduce(x, [0] * 5 + [3], "sum", size=3), "too large"),
        (lambda: dr.group_reduce(x, [0] * 6, "mode"), "unknown reduction"),
        (lambda: dr.segment_reduce(x, [0, 7], "sum"), "outside"),
        (lambda: dr.top_k(x, 7), "more than"),
        (lambda: dr.median(x[x > 0]), "unknown"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
