"""dpnp's arrays stay real while they are recorded, wherever they come from."""

import contextlib
import dataclasses

import numpy as np
import pytest
from fusing import allocated, assert_same, check_fused, check_writes, namespace, uniform

import dpreduce as dr

(X,) = uniform((6, 40))
pytestmark = pytest.mark.backend("sycl")
GRID = None


def test_patched_dpnp(lib):
    with dr.patch_dpnp():
        assert len(check_fused(lib, lambda xp, x: xp.sum(xp.abs(x)), X).steps) == 1


def test_queues_and_kinds_of_memory(lib):
    import dpctl

    xp, fused = namespace(lib), dr.fuse(lambda u, v: u + v)
    shared, on_host = (xp.asarray(X, usm_type=kind) for kind in ("shared", "host"))
    for u, v in (on_host, shared), (on_host, on_host.copy()), (shared, on_host):
        assert fused(u, v).usm_type == (u + v).usm_type
    with pytest.raises(Exception, match=r"queue|placement"):
        fused(shared, xp.asarray(X, sycl_queue=dpctl.SyclQueue(shared.sycl_device)))
    with pytest.raises(TypeError):
        fused(shared, X)


def test_arrays_on_self_in_dataclasses_and_in_globals_fuse(lib, monkeypatch):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Fields:
        u: object

    class Model:
        @dr.fuse
        def step(self, fields):
            self.total = abs(self.weights * fields.u - GRID).sum()

    monkeypatch.setitem(globals(), "GRID", allocated(lib, X))
    model, fields = Model(), Fields(allocated(lib, X))
    model.weights = allocated(lib, X)
    model.step(fields)
    assert_same(lib.get(model.total), abs(X * X - X).sum(), 1e-6)
    assert len((plan := dr.explain(model.step, fields)).steps) == len(plan.kernels) == 1


def test_names_that_were_imported_from_dpnp_fuse(lib):
    from dpnp import absolute, ones_like
    from dpnp import sum as total

    fused, x = dr.fuse(lambda x: total(absolute(x) * ones_like(x))), allocated(lib, X)
    assert_same(lib.get(fused(x)), X.sum(), 1e-6)
    assert len((plan := dr.explain(fused, x)).steps) == len(plan.kernels) == 1


def test_small_independent_statements_share_a_launch(lib):
    def borders(xp, u, v):
        u[0] = 0
        u[-1] = 1
        v[0] = v[1]

    assert len(check_writes(lib, borders, X, X * 2).kernels) == 1


@pytest.mark.parametrize("fails", [False, True])
def test_dpnp_is_left_exactly_as_it_was(lib, fails):
    def state():
        owners = xp, xp.linalg, xp.ndarray, type(xp.add), type(xp.abs)
        members = [x for owner in owners for x in vars(owner).values()]
        return [(id(x), id(getattr(getattr(x, "fget", x), "__code__", None))) for x in members]

    @dr.fuse
    def keeps(x):
        x *= 2
        kept.extend([x, x[1:], x * 2, (x * 2).T, x[x > 1], xp.zeros_like(x)])
        if fails:
            raise ZeroDivisionError

    xp, kept = namespace(lib), []
    dr.fuse(abs)(allocated(lib, X))  # imports add their modules to dpnp
    before = state()
    with contextlib.suppress(ZeroDivisionError):
        keeps(allocated(lib, X))
    assert state() == before
    assert [type(x._array_obj) for x in kept] == [type(allocated(lib, X).get_array())] * 6
    assert_same(lib.get(kept[4]), (X * 2)[X * 2 > 1])


EXPORTS = {
    "get_array": lambda xp, x: x.get_array(),
    "get_usm_ndarray": lambda xp, x: xp.get_usm_ndarray(x),
    "dlpack": lambda xp, x: xp.from_dlpack(x).get_array(),
    "data": lambda xp, x: xp.ndarray(x.shape, x.dtype, buffer=x.data).get_array(),
}


@pytest.mark.parametrize("when", ["before the call", "of an argument", "of a result"])
@pytest.mark.parametrize("name", EXPORTS)
def test_exported_memory_is_written_at_once(lib, name, when):
    xp, x = namespace(lib), allocated(lib, X)
    early = EXPORTS[name](xp, x) if when == "before the call" else None

    @dr.fuse
    def shares(x):
        y = x * 1 if when == "of a result" else x
        other = EXPORTS[name](xp, y) if early is None else early
        y *= 2
        seen, before = np.empty_like(X), y * 2
        x.sycl_queue.wait()
        other.usm_data.copy_to_host(seen.reshape(-1).view("u1"))
        if early is None:  # a write through an older pointer is an accepted limit
            other.usm_data.memset(0)
        return seen, before

    seen, before = shares(x)
    assert_same(seen, X * 2)
    assert_same(lib.get(before), X * 4)


@pytest.mark.parametrize("kind", ["shared", "host"])
def test_memory_that_the_host_reaches_is_read_and_written_at_once(lib, kind):
    x, outside = (namespace(lib).asarray(X, usm_type=kind) for _ in range(2))
    x.sycl_queue.wait()
    on_host, outside_on_host = (np.frombuffer(a.data, "f4") for a in (x, outside))

    @dr.fuse
    def shares(x):
        x *= 2
        x.sycl_queue.wait()
        seen, doubled = on_host.copy(), outside * 2
        x.sycl_queue.wait()
        outside_on_host[:] = 0
        return seen, doubled

    seen, doubled = shares(x)
    assert_same(seen, X.ravel() * 2)
    assert_same(lib.get(doubled), X * 2)


def test_a_write_through_a_global_view_of_an_argument_keeps_its_order(lib, monkeypatch):
    @dr.fuse
    def clears(x):
        before = x * 2
        GRID[...] = 0
        return before, x * 2

    monkeypatch.setitem(globals(), "GRID", (x := allocated(lib, X))[::-1])
    before, after = clears(x)
    assert_same(lib.get(before), X * 2)
    assert not lib.get(after).any()


def test_the_patch_may_begin_and_end_inside_a_fused_call(lib):
    def patches(xp, x):
        y = x * 2
        with dr.patch_dpnp():
            total = xp.sum(xp.abs(y))
        return total, y * 2

    xp = namespace(lib)
    original = xp.sum
    check_fused(lib, patches, X)
    assert xp.sum is original
