"""pandas' columns with gaps, and objects that wrap a Dask array."""

import tracemalloc

import numpy as np
import pytest

import dpreduce as dr

pytestmark = pytest.mark.backend("host")
pd = pytest.importorskip("pandas")
BIG = 2**53 + 1


def column(*values, dtype="Int64"):
    return pd.Series(values, dtype=dtype)


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x.array, pd.Index, pd.Series.to_frame])
def test_integers_stay_exact_and_gaps_are_left_out(hold):
    x = hold(column(BIG, None, BIG + 1, 2))
    assert (dr.nansum(x), dr.nansum(x).dtype) == (2 * BIG + 3, "i8")
    assert (dr.nanmax(x), dr.nanargmax(x), dr.nanargmin(x)) == (BIG + 1, 2, 3)
    assert dr.nanvar(hold(column(BIG, None, BIG + 1))) == 0.25
    assert dr.stats(x, ["nanmin", "nansum"]) == (2, 2 * BIG + 3)
    assert dr.sum(hold(column(BIG, 2))) == BIG + 2


def test_to_other_functions_a_gap_is_nan():
    assert np.isnan(dr.mean(column(BIG, None)))
    total, others = dr.stats(column(1, None, 2), ["sum", "nansum"])
    assert np.isnan(total) and others == 3
    assert dr.nanmean(column(1, None, 2, dtype="Float32")).dtype == "f4"
    frame = pd.DataFrame({"a": column(1, None), "b": [0.5, 2]})
    np.testing.assert_array_equal(dr.sum(frame, 0), [np.nan, 2.5])


@pytest.mark.parametrize("dtype", ["f8", "Float32", "Int64"])
@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x.array, pd.Index])
def test_an_index_never_points_at_a_gap(hold, dtype):
    x = hold(column(2, None, 3, 1, dtype=dtype))
    assert (dr.argmax(x), dr.argmin(x, axis=0)) == (2, 3)
    found = dr.stats(x, ["argmax", "max", "argmin"])
    assert (found.argmax, found.argmin) == (2, 3) and np.isnan(found.max)
    for call in (
        lambda: dr.group_reduce(x, [0, 0, 0, 0], "argmax"),
        lambda: dr.segment_reduce(x, [0, 4], ["min", "argmin"]),
        lambda: dr.moving(x, 2, dr.argmax),
        lambda: dr.Accumulator("argmin").update(x),
    ):
        with pytest.raises(ValueError, match="point at a gap"):
            call()


def test_a_column_of_gaps_alone():
    frame = pd.DataFrame({"a": column(BIG, 2), "b": column(None, None)})
    out = np.zeros(2, "i8")
    assert dr.nansum(frame, 0).tolist() == [BIG + 2, 0]
    assert dr.nanprod(frame, 0, out=out) is out and out.tolist() == [2 * BIG, 1]
    assert np.isnan(dr.nanmean(frame, 0)[1]) and np.isnan(dr.nanstd(frame["b"]))
    with pytest.raises(ValueError, match="All-NaN"):
        dr.nanargmax(frame["b"])


def test_what_would_be_rounded_or_guessed_is_refused():
    frame = pd.DataFrame({"a": column(BIG, 2), "b": column(None, 1)})
    for call in lambda: dr.sum(frame, 0), lambda: dr.Accumulator("nansum").update(frame):
        with pytest.raises(ValueError, match="round them"):
            call()
    assert dr.nansum(column(True, None, True, dtype="boolean")) == 2
    with pytest.raises(TypeError, match="booleans have gaps"):
        dr.any(column(False, None, dtype="boolean"))


def test_a_chunked_data_array_is_reduced_in_bounded_memory():
    xr, da = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    rows = da.arange(4000, chunks=50, dtype="f8")[:, None]
    x = xr.DataArray(rows + da.zeros((4000, 4000), chunks=(50, -1)), dims=["y", "x"])
    dr.stats(x[:100], ["mean", "argmax"], 0)
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        tracemalloc.start()
        found = dr.stats(x, ["mean", "argmax"], 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert type(found.mean) is np.ndarray
    assert (found.mean == 1999.5).all() and (found.argmax == 3999).all()
    small, out = x[:3, :2], np.zeros(2)
    assert (type(dr.sum(small)), dr.vecdot(small, small).tolist()) == (np.float64, [0, 2, 8])
    assert dr.max(small, 0, out=out) is out and out.tolist() == [2, 2]
