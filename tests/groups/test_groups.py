"""Each group's result is compared with the oracle's for its elements alone."""

import math

import numpy as np
import oracle
import pytest
from guards import guarded_scratch
from varied import CASES, values

import dpreduce as dr


def check_groups(lib, got, name, x, labels, axis, **keywords):
    got = lib.get(got)
    for group in np.unique(labels[labels >= 0]):
        members = np.flatnonzero(labels == group)
        own = got.take(group, axis)
        if "arg" in name:
            assert np.isin(own, members).all()
            own = np.searchsorted(members, own)
        taken = {
            key: value.take(members, axis) if np.ndim(value) else value
            for key, value in keywords.items()
        }
        oracle.check(np.asarray(own), name, x.take(members, axis), axis, fp64=lib.fp64, **taken)


def labels_of(offsets, length):
    labels = np.full(length, -1)
    labels[offsets[0] : offsets[-1]] = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return labels


@pytest.mark.parametrize(("code", "name"), CASES)
def test_every_operator(lib, plans, code, name):
    x = values((700, 5), code, name)
    labels = np.random.default_rng(1).integers(-1, 6, 700)
    got = dr.group_reduce(lib.put(x), lib.put(labels), name, size=7)
    assert got.shape == (7, 5)
    check_groups(lib, got, name, x, labels, 0)


@pytest.mark.parametrize("name", ["sum", "nanmean", "var", "min", "argmax"])
@pytest.mark.parametrize(("length", "groups"), [(150_001, 3), (40_000, 300)])
def test_one_column(lib, plans, name, length, groups):
    x, rng = values(length, "f4", name), np.random.default_rng(2)
    labels = rng.integers(-2, groups, length).astype("i4")
    cuts = np.sort(rng.integers(5, length - 5, groups + 1))
    with guarded_scratch(lib):
        by_label = dr.group_reduce(lib.put(x), lib.put(labels), name)
        by_segment = dr.segment_reduce(lib.put(x), lib.put(cuts), name)
    check_groups(lib, by_label, name, x, labels, 0)
    check_groups(lib, by_segment, name, x, labels_of(cuts, length), 0)


@pytest.mark.parametrize("seed", range(12))
def test_random_layouts(lib, plans, seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation(
        [rng.choice([1, 3, 17]), rng.choice([2, 40]), rng.choice([5, 300, 900])]
    )
    whole = values(tuple(shape * [1, 1, 2]), "f4", "nansum", seed)
    x = whole[:, :: -1 if lib.module != "torch" else 1, ::2].transpose(rng.permutation(3))
    axis, groups = rng.integers(3), rng.choice([1, 4, 70])
    labels = rng.integers(-1, groups, x.shape[axis]).astype(rng.choice(["i1", "i4", "i8"]))
    cuts = np.sort(rng.integers(0, x.shape[axis] + 1, groups + 1))
    with guarded_scratch(lib):
        by_label = dr.group_reduce(lib.put(x), lib.put(labels), "nansum", axis=axis, size=groups)
        by_segment = dr.segment_reduce(lib.put(x), cuts, "nansum", axis=axis)
    check_groups(lib, by_label, "nansum", x, labels, axis)
    check_groups(lib, by_segment, "nansum", x, labels_of(cuts, x.shape[axis]), axis)


def test_labels_over_several_axes(lib, plans):
    x, labels = values((6, 4, 9), "f4"), np.random.default_rng(0).integers(0, 5, (9, 6))
    flat = x.transpose(2, 0, 1).reshape(54, 4)
    for name in "sum", "argmax":
        got = dr.group_reduce(lib.put(x), lib.put(labels), name, axis=(2, 0))
        check_groups(lib, got, name, flat, labels.ravel(), 0)


def test_one_huge_segment_among_tiny_ones(lib, plans):
    lengths = np.random.default_rng(0).integers(0, 3, 20_000)
    lengths[7_000] = 4_300_000 if plans == "cpu" else 300_000
    offsets = np.concatenate([[0], lengths.cumsum()])
    x = np.arange(offsets[-1]) % 1000
    arguments = lib.put(x.astype("i4")), lib.put(offsets), "sum"
    totals = np.concatenate([[0], x.cumsum()])
    np.testing.assert_array_equal(lib.get(dr.segment_reduce(*arguments)), np.diff(totals[offsets]))
    assert dr.explain(dr.segment_reduce, *arguments).splits > 64


def test_labels_of_three_digits_are_sorted(lib, plans):
    x, labels = values(3000, "f4"), np.random.default_rng(0).integers(0, 70, 3000) * 1001
    got = dr.group_reduce(lib.put(x), lib.put(labels), "argmax")
    check_groups(lib, got, "argmax", x, labels, 0)
    assert (np.delete(lib.get(got), labels) == -1).all()


@pytest.mark.parametrize(
    ("code", "name", "nothing"),
    [
        ("f4", "sum", 0),
        ("f4", "prod", 1),
        ("f4", "mean", np.nan),
        ("f4", "var", np.nan),
        ("f4", "max", np.nan),
        ("f2", "max", np.nan),
        ("c8", "max", np.nan),
        ("f4", "argmax", -1),
        ("f4", "logsumexp", -np.inf),
        ("i2", "min", 32767),
        ("u8", "max", 0),
        ("i2", "ptp", 0),
        ("i2", "all", True),
        ("?", "max", False),
    ],
)
def test_empty_groups(lib, plans, code, name, nothing):
    x, labels = lib.put(values((4, 5), code)), lib.put(np.array([0, 2, 2, 0]))
    got = lib.get(dr.group_reduce(x, labels, name, size=4))
    np.testing.assert_array_equal(got[1::2], np.full((2, 5), nothing, got.dtype))
    filled = lib.get(dr.group_reduce(x, labels, name, size=4, fill_value=1))
    np.testing.assert_array_equal(filled, np.where([[0], [1], [0], [1]], 1, got))


def test_empty_segments_and_arrays(lib, plans):
    x = lib.put(np.arange(5, dtype="f4"))
    got = dr.segment_reduce(x, [1, 1, 3, 3], "sum", fill_value=-7)
    assert lib.get(got).tolist() == [-7, 3, -7]
    assert dr.segment_reduce(x, [2], "sum").shape == (0,)
    assert dr.group_reduce(x, [-1] * 5, "sum").shape == (0,)
    assert lib.get(dr.group_reduce(x[:0], [], "sum", size=2)).tolist() == [0, 0]
    assert dr.group_reduce(lib.put(np.ones((2, 0), "f4")), [0, 3], "sum").shape == (4, 0)


def test_the_reductions_own_keywords(lib, plans):
    x, labels = values((60, 5), "f4"), np.arange(60) % 4
    weights, where = abs(values(x.shape, "f4", seed=1)) + 1, values(x.shape, "?")
    for function, keywords in (
        (dr.var, {"ddof": 1, "where": where}),
        (dr.max, {"initial": 2.5, "where": where}),
        (dr.average, {"weights": weights}),
        (dr.linalg.vector_norm, {"ord": 3}),
    ):
        own = {key: lib.put(value) if np.ndim(value) else value for key, value in keywords.items()}
        got = dr.group_reduce(lib.put(x), labels, function, **own)
        check_groups(lib, got, function.__name__, x, labels, 0, **keywords)
    _, totals = dr.group_reduce(lib.put(x), labels, "average", weights=weights[:, 0], returned=True)
    check_groups(lib, totals, "sum", np.tile(weights[:, :1], 5), labels, 0)
    rounded = dr.group_reduce(lib.put(x * 100), labels, "mean", dtype="i4")
    assert abs(lib.get(rounded) - x.reshape(15, 4, 5).mean(0) * 100).max() <= 1


def test_a_list_gives_a_named_tuple(lib, plans):
    x, labels = values((60, 5), "f4", "nanstd"), np.arange(60) % 4
    got = dr.group_reduce(lib.put(x), labels, ["nanstd", "count", "argmax"], ddof=1)
    assert got._fields == ("nanstd", "count", "argmax")
    check_groups(lib, got.nanstd, "nanstd", x, labels, 0, ddof=1)
    check_groups(lib, got[1], "count", x, labels, 0)
    check_groups(lib, got.argmax, "argmax", x, labels, 0)


@pytest.mark.parametrize("groups", [2, 100])
def test_sums_are_compensated_and_repeatable(lib, plans, groups):
    length = 1 << (22 if plans == "cpu" or lib.backend == "cuda" else 17)
    x = np.random.default_rng(0).uniform(0.09, 0.11, length).astype("f4")
    labels = np.minimum(np.arange(length) % 200, groups - 1).astype("i4")
    arguments = lib.put(x), lib.put(labels), "sum"
    got = lib.get(dr.group_reduce(*arguments))
    np.testing.assert_allclose(got, np.bincount(labels, x), rtol=2e-7)
    with dr.options(threads=1 if plans == "cpu" else None):
        assert lib.get(dr.group_reduce(*arguments)).tobytes() == got.tobytes()


def test_special_values_in_many_groups(lib, plans):
    terms = [[np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [1e-44, 3e-45], [3e38, -3e38], [-1e30, 1]]
    x = np.zeros(2000, "f4")
    x[:12] = np.ravel(terms)
    labels = np.where(np.arange(2000) < 12, np.arange(2000) // 2, 99)
    got = lib.get(dr.group_reduce(lib.put(x), lib.put(labels), "sum"))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got[:6], x[:12].reshape(6, 2).sum(1))


def test_float_atomics_only_when_asked(lib, plans):
    lib.need_fp64()
    x, labels = values(5000, "f8"), np.arange(5000) % 100
    arguments = lib.put(x), lib.put(labels), "sum"
    assert dr.explain(dr.group_reduce, *arguments).finish != "atomic"
    with dr.options(finish="atomic"):
        if lib.backend == "host":
            with pytest.raises(ValueError, match="needs work-groups"):
                dr.group_reduce(*arguments)
            return
        assert dr.explain(dr.group_reduce, *arguments).finish == "atomic"
        check_groups(lib, dr.group_reduce(*arguments), "sum", x, labels, 0)
        with pytest.raises(ValueError, match="serves only"):
            dr.group_reduce(*arguments[:2], "var")


@pytest.mark.parametrize(
    ("shape", "size"), [((3000,), 4), ((3000,), 100), ((3000, 9), 4), ((3000, 0), 4)]
)
def test_a_label_beyond_the_size_raises(lib, plans, shape, size):
    for huge in np.int32(size), np.int64(1 << 40), np.uint64(1 << 63):
        labels = np.zeros(3000, huge.dtype)
        labels[2999] = huge
        with guarded_scratch(lib), pytest.raises(ValueError, match=f"label {huge} is too large"):
            dr.group_reduce(lib.put(np.ones(shape, "f4")), lib.put(labels), "sum", size=size)


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([0, 3, 2, 4], ValueError, "2 follows"),
        ([-1, 2], ValueError, "outside an axis"),
        ([0, 5], ValueError, "outside an axis"),
        ([5], ValueError, "outside an axis"),
        ([], ValueError, "one more entry"),
        ([[0, 1]], ValueError, "a vector"),
        ([0.0, 1.0], TypeError, "must be integers"),
    ],
)
def test_bad_offsets(lib, offsets, error, message):
    with pytest.raises(error, match=message):
        dr.segment_reduce(lib.put(np.ones(4, "f4")), offsets, "sum")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"labels": [0, 1]}, ValueError, "labels has shape"),
        ({"labels": [0.0, 1, 2]}, TypeError, "numpy.unique"),
        ({"reduction": "mode"}, ValueError, "unknown reduction"),
        ({"reduction": np.sum}, TypeError, "unknown reduction"),
        ({"reduction": ["sum", "sum"]}, ValueError, "twice"),
        ({"reduction": ["max"], "where": [True] * 3}, ValueError, "no identity"),
        ({"reduction": "argmax", "fill_value": math.nan}, ValueError, "not a value"),
        ({"reduction": "max", "fill_value": 1 << 40}, OverflowError, "does not fit"),
        ({"size": -1}, ValueError, "non-negative"),
        ({"size": 1 << 62}, MemoryError, "more than any memory"),
        ({"axis": 1}, np.exceptions.AxisError, "out of bounds"),
        ({"keepdims": True}, TypeError, "keepdims"),
        ({"ddof": 1}, TypeError, "ddof"),
        ({"x": np.ma.masked_less([1, 2, 3], 2)}, TypeError, "mask"),
    ],
)
def test_bad_arguments(changes, error, message):
    given = {"x": np.ones(3, "i4"), "labels": [0, 1, 0], "reduction": "sum"} | changes
    with pytest.raises(error, match=message):
        dr.group_reduce(**given)
