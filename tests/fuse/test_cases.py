"""A fused function does what the plain function does, in ways that are easy to get wrong."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from fusing import namespace

import dpreduce as dr


@pytest.fixture
def xp(lib):
    return namespace(lib)


def test_an_instance_overrides_a_default_of_its_class(xp):
    class Model:
        rate = 1.0

        @dr.fuse
        def loss(self, x):
            return x.sum() * self.rate

    model, x = Model(), xp.ones(4)
    assert float(model.loss(x)) == 4
    model.rate = 5.0
    assert float(model.loss(x)) == 20


def test_a_change_to_settings_in_a_dict_subclass_is_seen(xp):
    class Config(dict):
        __getattr__ = dict.__getitem__

    config, x = Config(rate=1.0), xp.ones(4)
    fused = dr.fuse(lambda x: x.sum() * config.rate)
    assert [float(fused(x)), float(fused(x))] == [4, 4]
    config.update(rate=5.0)
    assert float(fused(x)) == 20


def test_scipys_random_numbers_are_drawn_on_every_call(xp):
    normal = pytest.importorskip("scipy.stats").norm()
    normal.random_state = 0
    fused = dr.fuse(lambda x: x.sum() + normal.rvs())
    draws = [float(fused(xp.ones(4))) for _ in range(3)]
    assert draws == pytest.approx(4 + normal.rvs(3, random_state=0))


def test_the_except_branch_of_one_input_is_not_taken_for_the_next(xp):
    def solved(a):
        try:
            return xp.linalg.inv(a).sum()
        except Exception:
            return a.sum() * 0 - 1

    fused, singular = dr.fuse(solved), xp.zeros((2, 2))
    np.testing.assert_equal(float(fused(singular)), float(solved(singular)))  # CuPy does not raise
    assert float(fused(xp.eye(2))) == 2


@pytest.mark.parametrize(("make", "key"), [(lambda x: {"u": x}, "u"), (lambda x: [x], 0)])
def test_a_dict_or_list_argument_is_updated_and_holds_real_arrays(xp, make, key):
    @dr.fuse
    def step(state):
        state[key] = state[key] * 2
        return state[key].sum()

    state = make(xp.ones(4))
    assert [float(step(state)) for _ in range(3)] == [8, 16, 32]
    assert type(state[key]) is xp.ndarray


@pytest.mark.backend("host")
def test_a_foreign_function_writes_to_its_output(xp):
    ndimage = pytest.importorskip("scipy.ndimage")

    def smooth(x):
        y = xp.zeros_like(x)
        ndimage.uniform_filter(x, 3, output=y)
        return y

    x = xp.arange(1.0, 5)
    np.testing.assert_array_equal(dr.fuse(smooth)(x), smooth(x))


def test_a_write_through_flat_is_seen_only_by_what_follows_it(xp):
    @dr.fuse
    def ridge(x):
        a = x * 1
        before = a.sum()
        a.flat[0] = 100
        return before, a.sum()

    assert list(map(float, ridge(xp.ones((2, 2))))) == [4, 103]


def test_a_view_without_dimensions_is_updated_in_place(lib, xp):
    @dr.fuse
    def raised(x):
        y = x * 1
        view = y[0, ...]
        view += 10
        return y

    assert lib.get(raised(xp.ones(2))).tolist() == [11, 1]


def test_the_copy_method_gives_c_order(xp):
    assert dr.fuse(lambda x: x.T.copy())(xp.ones((2, 3))).flags.c_contiguous


def test_a_product_along_a_short_axis_overflows_only_if_its_result_does(lib, xp):
    x = xp.asarray(np.tile(np.array([0, 1, 1e30, 1e30], "f4"), (1024, 1)))
    assert lib.get(dr.fuse(lambda x: x.prod(axis=1))(x)).tolist() == [0] * 1024


def test_a_numpy_scalar_may_stand_on_the_left_of_a_comparison(xp):
    assert int(dr.fuse(lambda x: (np.sqrt(2) < x).sum())(xp.arange(4.0))) == 2


def test_a_fused_function_is_pickled_by_value_for_a_dask_worker(xp):
    cloudpickle = pytest.importorskip("cloudpickle")
    fused = dr.fuse(lambda x: (x * 2).sum())
    for _ in "before its first call", "and after":
        assert float(cloudpickle.loads(cloudpickle.dumps(fused))(xp.ones(4))) == 8
        fused(xp.ones(4))


@pytest.mark.backend("host")  # tracemalloc sees only NumPy's memory
def test_a_long_loop_keeps_few_arrays(xp):
    @dr.fuse
    def solve(x):
        history = []
        for _ in range(200):
            x = (xp.roll(x, 1) + x) * 0.5
            history.append(abs(x).max())
        return history

    x = xp.ones(250_000)
    tracemalloc.start()
    try:
        assert solve(x) == solve(x) == [1] * 200
        assert tracemalloc.get_traced_memory()[1] < 30 * x.nbytes  # the plain function needs 3
    finally:
        tracemalloc.stop()


def test_a_fused_method_keeps_no_dead_instance_alive(xp):
    class Model:
        @dr.fuse
        def total(self, x):
            return x.sum()

    model = Model()
    model.data = xp.ones(4)
    model.total(xp.ones(4))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
