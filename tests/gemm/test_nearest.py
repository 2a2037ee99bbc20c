"""nearest, against the direct formula in a wider type."""

import pickle
import tracemalloc

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._nearest import function, routes

# Most tests share these sizes, and so their kernels. With MANY dimensions, a product
# screens the data whose squares are out of range.
POINTS, OTHERS, MANY, FEW = 300, 500, 16, 2


def direct(points, others):
    wide = np.longdouble if "d" in (points.dtype.char, others.dtype.char) else np.float64
    return np.array([np.sqrt(((x - others.astype(wide)) ** 2).sum(1)) for x in points.astype(wide)])


def check(lib, points, others, *ks, exact=False):
    """With `exact`, no distances differ by mere rounding, so the indices are known."""
    wanted, given = direct(points, others), (lib.put(points), lib.put(others))
    order = np.argsort(wanted, axis=1, kind="stable")
    for k in ks:
        found = dr.nearest(*given, k)
        assert type(found.distances) is type(found.indices) is type(given[0])
        distances, indices = map(lib.get, found)
        assert distances.shape == indices.shape == (len(points), k)
        assert indices.dtype == np.int64
        limits, least = np.finfo(distances.dtype), np.take_along_axis(wanted, order[:, :k], 1)
        for got in distances, np.take_along_axis(wanted, indices, 1):
            assert (abs(got - least) <= 4 * limits.eps * least + limits.smallest_subnormal).all()
        steps = np.diff(distances)
        assert ((steps > 0) | (steps == 0) & (np.diff(indices) > 0)).all()
        assert not exact or np.array_equal(indices, order[:, :k])
    return distances


def cloud(dimensions, rows=POINTS + OTHERS):
    return np.random.default_rng(dimensions).standard_normal((rows, dimensions))


def halves(x, dtype="f4"):
    return x[:POINTS].astype(dtype), x[POINTS:].astype(dtype)


def in_clusters(x, count, gap):
    rng = np.random.default_rng(1)
    return x + gap * rng.standard_normal((count, x.shape[1]))[rng.integers(0, count, len(x))]


def with_rows_scaled(x, step, factor):
    x[::step] *= factor
    return x


DATA = {
    "ordinary": lambda x: x,
    "one city": lambda x: 0.02 * x + np.resize([40.7, -74.0], x.shape[1]),
    "two clusters": lambda x: in_clusters(x, 2, 1e4),
    "tiny clusters at which the product begins to err": lambda x: in_clusters(x, 3, 300) * 1e-30,
    "nested clusters": lambda x: in_clusters(in_clusters(x, 5, 1e3), 2, 1e6),
    "outliers": lambda x: with_rows_scaled(x, 37, 1e30),
    "huge": lambda x: x * 1e37,
    "tiny": lambda x: x * 1e-30,
    "subnormal": lambda x: x * 1e-42,
    "tiny beside huge": lambda x: with_rows_scaled(x * 1e-30, 2, 1e60),
}
TIES = {
    "a lattice": lambda x: np.round(x) + 4096,
    "pairs": lambda x: np.resize(np.round(8 * x[:250]), x.shape),
    "a few places": lambda x: np.resize(np.round(8 * x[:7]), x.shape),
    "one place": np.zeros_like,
    "tiny pairs": lambda x: np.resize(np.round(8 * x[:250]), x.shape) * 2.0**-100,
}


@pytest.mark.parametrize("dimensions", [FEW, MANY])
@pytest.mark.parametrize("name", DATA)
def test_awkward_data_give_the_direct_formulas_answers(lib, name, dimensions):
    check(lib, *halves(DATA[name](cloud(dimensions))), 1, 10)


@pytest.mark.parametrize("dimensions", [FEW, MANY])
@pytest.mark.parametrize("name", TIES)
def test_the_lower_index_wins_a_tie(lib, name, dimensions):
    check(lib, *halves(TIES[name](cloud(dimensions))), 1, 10, exact=True)


@pytest.mark.parametrize("rows", [3, 20, POINTS])
def test_squares_that_differ_but_have_one_root_are_a_tie(lib, plans, rows):
    others = np.full((OTHERS, FEW), 5000, "f4")
    others[7], others[300] = (4000, 1.5), (4000, 1)
    found = dr.nearest(lib.put(np.zeros((rows, FEW), "f4")), lib.put(others), 10)
    assert lib.get(found.indices)[:, :3].tolist() == [[7, 300, 0]] * rows


def test_points_that_coincide_or_nearly_so(lib):
    """The squares of the small differences underflow."""
    points = np.tile(np.round(8 * cloud(FEW, 100)), (3, 1)).astype("f4")
    points[:, 0] = np.repeat([3e-30, 0, 1e-30], 100)
    check(lib, points, np.resize(points[::-1], (OTHERS, FEW)), 1, 10)


@pytest.mark.parametrize("dimensions", [MANY, 300])
def test_each_kernel(lib, plans, dimensions):
    points, others = halves(cloud(dimensions) + 100)
    check(lib, points[:70], others, 1, 10, 40)


@pytest.mark.parametrize("count", [1, 3, 61, 64, 65, 127])
def test_others_that_fill_part_of_a_tile(lib, plans, count):
    """The rest of a tile holds zeros, which are nearer to these points than any of the others."""
    points, others = halves(cloud(MANY))
    check(lib, points[:70], others[:count] + 100, 1, min(count, 10))


@pytest.mark.parametrize("rows", [1, 20])
def test_few_points_among_many(rows):
    x = np.round(4 * cloud(MANY, 20_000)).astype("f4")
    squares = ((x[:rows, None] - x[rows:]) ** 2).sum(2)
    for k in 1, 10:
        wanted = np.argsort(squares, axis=1, kind="stable")[:, :k]
        assert np.array_equal(dr.nearest(x[:rows], x[rows:], k).indices, wanted)


def test_screening_as_on_a_gpu_leaves_the_doubtful_points_to_the_tiles(lib, monkeypatch):
    monkeypatch.setattr(routes, "AGAINST_GPU_TILES", routes.AGAINST_SCALED_SQUARES)
    monkeypatch.setattr(function, "neighbours", lambda *x, **_: routes.neighbours(*x, on_gpu=True))
    check(lib, *halves(in_clusters(cloud(MANY), 3, 300)), 10)


def test_any_k(lib):
    points, others = halves(in_clusters(cloud(MANY), 2, 1e4))
    check(lib, points, others, 0, 2, 31, 32, 50, OTHERS)
    check(lib, points, others[:1], 1)


@pytest.mark.parametrize("dimensions", [1, 3000])
def test_one_to_thousands_of_dimensions(lib, dimensions):
    x = (cloud(dimensions, 120) + 100).astype("f4")
    check(lib, x[:40], x[40:], 1, 3)


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize("factor", [1, 1e290, 1e-300])
def test_float64(lib, factor):
    if factor != 1 and np.finfo(np.longdouble).maxexp == 1024:
        pytest.skip("the reference needs a wider type")
    x = in_clusters(cloud(MANY), 2, 1e9) * factor
    assert check(lib, *halves(x, "f8"), 10).dtype == "f8"


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [("f2", "f2", "f4"), ("u1", "u1", "f8"), ("f4", "i4", "f8"), ("f2", "f4", "f4")],
)
def test_types(lib, first, second, wanted):
    x = np.random.default_rng(0).integers(0, 256, (POINTS + OTHERS, MANY))
    distances = check(lib, x[:POINTS].astype(first), x[POINTS:].astype(second), 10, exact=True)
    assert distances.dtype == (wanted if lib.fp64 else "f4")


def test_strided_views_are_read_and_left_alone(lib):
    points, others = halves(cloud(2 * MANY))
    check(lib, points[:, :MANY], np.asfortranarray(others[:, ::2]), 10)
    given = lib.put(points[:, MANY:])
    assert np.array_equal(lib.get(dr.nearest(given, given).indices)[:, 0], np.arange(POINTS))
    assert np.array_equal(lib.get(given), points[:, MANY:])


def test_lists_and_no_points(lib):
    others = lib.put(np.float32([[6, 8], [3, 4]]))
    distances, indices = dr.nearest([[0, 0]], others, k=2)
    assert type(distances) is type(others)
    assert (lib.get(distances).tolist(), lib.get(indices).tolist()) == ([[5, 10]], [[1, 0]])
    for points in [], others[:0]:
        assert [tuple(x.shape) for x in dr.nearest(points, others, 2)] == [(0, 2)] * 2


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": [0, 3, 6], "y": [0.0, 4.0, 9.0]}, index=[7, 8, 9])
    for own in frame, frame.convert_dtypes():
        assert dr.nearest(own, own, 2).indices.tolist() == [[0, 1], [1, 0], [2, 1]]


def test_a_distance_beyond_the_types_range_is_infinite():
    distances, indices = dr.nearest(np.float32([[3e38]]), np.float32([[-3e38], [3e38]]), 2)
    assert (distances.tolist(), indices.tolist()) == ([[0, np.inf]], [[1, 0]])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["points", "others"])
@pytest.mark.parametrize("k", [1, 10])
def test_coordinates_must_be_finite(lib, name, value, k):
    arrays = dict(zip(["points", "others"], halves(cloud(MANY)), strict=True))
    arrays[name][77, 5] = value
    with pytest.raises(ValueError, match=f"{name} has NaN or infinite"):
        dr.nearest(*map(lib.put, arrays.values()), k)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, 2], [[1, 2]]), ValueError, "points must have a row for each point"),
        (([[1]], 3), ValueError, "others must have a row for each point"),
        (([[]], [[]]), ValueError, "a column for each coordinate"),
        (([[1, 2]], [[1]]), ValueError, "points have 2 coordinates, and others have 1"),
        (([[1]], [[1]], 2), ValueError, "k=2 is more than the 1 rows"),
        (([[1]], [[1]], -1), ValueError, "k must be non-negative"),
        (([[1]], [[1]], 1.0), TypeError, "k must be an integer"),
        (([[2**53 + 1]], [[1]]), ValueError, "integers that float64 would round"),
        (([[1j]], [[1]]), TypeError, "real coordinates"),
        (([["a"]], [[1]]), TypeError, "does not support"),
        ((None, None), TypeError, "not None"),
        ((np.ma.masked_equal([[1], [2]], 1), [[1]]), TypeError, "mask"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        dr.nearest(*arguments)


def test_the_result_can_be_pickled_and_used_in_a_fused_function():
    points, others = halves(cloud(FEW))
    found = pickle.loads(pickle.dumps(dr.nearest(points, others)))
    assert type(found) is dr.results.Neighbours
    fused = dr.fuse(lambda p, q: dr.nearest(p + 0, q).indices + 1)
    assert np.array_equal(fused(points, others), found.indices + 1)


@pytest.mark.parametrize(
    ("dimensions", "k", "factor"), [(MANY, 1, 1), (MANY, 50, 1), (FEW, 1, 1e-30), (MANY, 50, 1e-30)]
)
def test_many_points_pass_through_in_panels(dimensions, k, factor):
    """All the distances would take 128 MB. A tiny factor leaves every point in doubt."""
    x = (cloud(dimensions, 12_000) * factor).astype("f4")
    points, others = x[:8000], x[8000:]
    tracemalloc.start()
    try:
        with np.errstate(all="raise"):
            distances = dr.nearest(points, others, k).distances
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64 << 20
    wanted = np.sort(direct(points[::97], others))[:, :k]
    np.testing.assert_allclose(distances[::97], wanted, rtol=1e-6)
