"""Matrix products in fused functions: their spellings, and what follows them."""

import numpy as np
import pytest
from fusing import allocated, check_fused, check_writes, library_calls, namespace, uniform

import dpreduce as dr
from dpreduce._graph import scheduler

SPELLINGS = {
    "matmul": (lambda xp, a, b: a @ b, (70, 60), (60, 80)),
    "transposed": (lambda xp, a, b: xp.matmul(a.T, b.T), (60, 70), (80, 60)),
    "batches": (lambda xp, a, b: a @ b, (3, 1, 40, 30), (4, 30, 50)),
    "stack by matrix": (lambda xp, a, b: a @ b, (6, 40, 30), (30, 50)),
    "stack by vector": (lambda xp, a, b: a @ b, (3, 4, 5), (5,)),
    "vector by stack": (lambda xp, a, b: a @ b, (4,), (3, 4, 5)),
    "tiny matrices": (lambda xp, a, b: a @ b, (500, 3, 3), (500, 3, 3)),
    "no depth": (lambda xp, a, b: a @ b, (4, 0), (0, 5)),
    "dot": (lambda xp, a, b: xp.dot(a, b), (5, 20, 30), (3, 30, 40)),
    "method": (lambda xp, a, b: a.dot(b), (70, 60), (60, 80)),
    "inner": (lambda xp, a, b: xp.inner(a, b), (70, 60), (2, 40, 60)),
    "vdot": (lambda xp, a, b: xp.vdot(a, b.T), (7, 6), (7, 6)),
    "tensordot": (lambda xp, a, b: xp.tensordot(a, b), (70, 6, 10), (6, 10, 80)),
    "axes": (lambda xp, a, b: xp.tensordot(a, b, axes=([2, 0], [0, 2])), (6, 70, 10), (10, 80, 6)),
    "all axes": (lambda xp, a, b: xp.tensordot(a, b, axes=2), (6, 7), (6, 7)),
    "heads": (lambda xp, a, b: xp.einsum("qhd,khd->hqk", a, b), (50, 3, 40), (60, 3, 40)),
    "implicit": (lambda xp, a, b: xp.einsum("...ji,jA", a, b), (2, 60, 70), (60, 50)),
    "lists": (lambda xp, a, b: xp.einsum(a, [0, 1], b, [1, 2], [2, 0]), (70, 60), (60, 80)),
    "diagonal": (lambda xp, a, b: xp.einsum("ii,ijk->j", a, b), (6, 6), (6, 4, 3)),
    "broadcast": (lambda xp, a, b: xp.einsum("ij,jk->ik", a, b), (70, 1), (60, 80)),
    "three": (lambda xp, x, m: xp.einsum("ni,ij,nj->n", x - 0.5, m, x), (1100, 16), (16, 16)),
    "one": (lambda xp, a: xp.einsum("iji->j", a), (5, 4, 5)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_recorded_and_gives_what_the_library_gives(lib, name):
    function, *shapes = SPELLINGS[name]
    xp, arrays = namespace(lib), uniform(*shapes)
    assert not library_calls(check_fused(lib, function, *arrays))
    given = [allocated(lib, x) for x in arrays]
    ours, theirs = dr.fuse(function)(xp, *given), function(xp, *given)
    assert type(ours) is type(theirs)
    if xp is np or "einsum" not in function.__code__.co_names:
        assert ours.flags.c_contiguous == theirs.flags.c_contiguous


@pytest.mark.parametrize(
    ("first", "second"), [("f2", "f2"), ("f4", "f8"), ("i1", "f4"), ("i1", "i1"), ("c8", "f4")]
)
@pytest.mark.parametrize("columns", [1, 80])
def test_types_follow_the_library(lib, first, second, columns):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-5, 6, (70, 60)), rng.integers(-5, 6, (60, columns))
    a = a * (1 + 2j) if first == "c8" else a
    check_fused(lib, lambda xp, a, b: (a @ b, xp.vdot(a, a)), a.astype(first), b.astype(second))


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, a: a @ a,
        lambda xp, a: xp.dot(a, a[:, :1]),
        lambda xp, a: xp.inner(a, a[:, :1]),
        lambda xp, a: xp.vdot(a, a[0]),
        lambda xp, a: xp.tensordot(a, a[:1], axes=2),
        lambda xp, a: xp.einsum("ij,jk", a, a),
        lambda xp, a: xp.einsum("ii->", a),
        lambda xp, a: xp.einsum("ij,ij->k", a, a),
        lambda xp, a: xp.einsum("ij,ij->ii", a, a),
        lambda xp, a: xp.einsum("...j,...j->j", a, a),
        lambda xp, a: xp.einsum("ijk,ij->", a, a),
        lambda xp, a: xp.einsum("i...jk,ij->", a, a),
        lambda xp, a: xp.einsum("i1,ij->", a, a),
        lambda xp, a: xp.einsum("ij->", a, a),
    ],
)
def test_a_bad_call_raises_the_librarys_error(lib, function):
    xp, a = namespace(lib), lib.put(*uniform((3, 4)))
    with pytest.raises(ValueError) as theirs:
        function(xp, a)
    with pytest.raises(ValueError) as ours:
        dr.fuse(function)(xp, a)
    assert str(ours.value) == str(theirs.value)


def products_in(plan):
    return [x for x in plan.kernels if hasattr(x, "depth")]


def test_a_sum_over_a_broadcast_becomes_a_product_where_that_pays(lib):
    def convolve(xp, patches, filters):
        return xp.sum(patches[..., None] * filters, axis=(1, 2, 3))

    assert products_in(check_fused(lib, convolve, *uniform((600, 3, 3, 4), (3, 3, 4, 16))))
    assert not products_in(check_fused(lib, convolve, *uniform((600, 3, 3, 4), (3, 3, 4, 1))))


def test_squared_differences_are_not_expanded(lib):
    def inertia(xp, points, centres):
        squares = ((points[:, None] - centres) ** 2).sum(axis=2)
        return squares.min(axis=1), squares.argmin(axis=1)

    points, centres = (x + 4000 for x in uniform((600, 16), (40, 16)))
    assert products_in(check_fused(lib, inertia, points, centres))


def held_terms(xp, a, b):
    terms = a[:, :, None] * b
    return float(terms.sum(1).max()) + terms.max()


def held_exponentials(xp, a, b):
    z = a @ b
    terms = xp.exp(z - z.max(1, keepdims=True))
    return float(terms.sum(1).max()) + terms.min()


@pytest.mark.backend("host")
@pytest.mark.parametrize("program", [held_terms, held_exponentials])
def test_a_variable_may_hold_the_terms_that_a_sum_did_without(lib, program):
    check_fused(lib, program, *uniform((201, 12), (12, 131)))


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    ("subscripts", "shapes", "most"),
    [
        ("pi,qj,ijkl,rk,sl->pqrs", [(9, 10), (9, 10), (10,) * 4, (9, 10), (9, 10)], 4 * 10**5),
        ("ij,jk,k->i", [(20, 900), (900, 20), (20,)], 0),
    ],
)
def test_einsum_takes_cheap_steps(lib, subscripts, shapes, most):
    def contract(xp, *operands):
        return xp.einsum(subscripts, *operands, optimize=True)

    plan = check_fused(lib, contract, *uniform(*shapes), tolerance=1e-5)
    assert sum(x.results * x.depth for x in products_in(plan)) <= most


@pytest.mark.backend("host")
def test_the_library_multiplies_large_complex_matrices_with_short_sums(lib):
    a, b = uniform((300, 4), (4, 300), dtype="c8")
    assert library_calls(check_fused(lib, lambda xp, a, b: a @ b, a, b))


@pytest.mark.backend("host")
def test_a_loop_does_not_make_a_huge_product_again_and_again(lib, monkeypatch):
    def chain(xp, x, m):
        for _ in range(6):
            x = x @ m
            total = float(x.sum())
        return total

    def scaling(xp, a, b):
        z, v = xp.exp(-(a @ b)), b[0]
        for _ in range(9):
            v = 1 / ((1 / (z @ v)) @ z)
            total = float(v.sum())
        return total

    monkeypatch.setattr(scheduler, "HUGE_BYTES", 1 << 10)
    plan = check_fused(lib, chain, *uniform((301, 12), (12, 12)), tolerance=1e-5)
    assert len(products_in(plan)) == 6
    plan = check_fused(lib, scaling, *uniform((301, 6), (6, 203)), tolerance=1e-5)
    assert len(products_in(plan)) == 5


def test_a_factor_that_is_used_twice_is_stored_once(lib):
    def scatter(xp, x):
        centred = x - 0.5
        return centred.T @ centred

    assert len(check_fused(lib, scatter, *uniform((300, 40)), tolerance=1e-5).temporaries) == 1


def test_a_product_may_overwrite_its_own_factor(lib):
    def step(xp, x, m):
        x[...] = x @ m
        m -= 1e-4 * (x.T @ x)
        return (x @ m).max()

    check_writes(lib, step, *uniform((300, 40), (40, 40)))


@pytest.mark.usefixtures("small_panels")
def test_the_vendor_multiplies_between_the_kernels_and_before_a_write(lib):
    def step(xp, x, m):
        x += xp.tanh(x @ m / 16)

    plan = check_writes(lib, step, *uniform((300, 40), (40, 40)))
    assert [x.strategy for x in products_in(plan)] == ["vendor"]


@pytest.mark.backend("sycl")
@pytest.mark.parametrize("strategy", ["cooperative", "tree"])
def test_a_forced_strategy_reaches_a_product_that_has_it(lib, strategy):
    with dr.options(strategy=strategy):
        plan = check_fused(lib, lambda xp, a, b: (a @ b * 2).sum(0), *uniform((70, 64), (64, 80)))
    assert (products_in(plan)[0].strategy == "cooperative") == (strategy == "cooperative")
