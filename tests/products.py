"""Data and checks for gemm and cooperative_reduce."""

import numpy as np
from calls import INTEL_GPUS

import dpreduce as dr
from dpreduce import _native
from dpreduce._bench.gemm_reference import GemmReference

WITHOUT_DPAS = INTEL_GPUS["arc_b580"]._replace(matrix_unit=None)
# The share of random calls that have an activation. Each builds a kernel of its own.
ACTIVATED = {"host": 0.15, "sycl": 0.02, "cuda": 0.15}


def normal(shape, dtype="f4", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def whole_numbers(shape, dtype="f4", seed=0):
    """Their products and sums are exact, and full of ties."""
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype)


def kernel_settings(lib):
    """Private options that together reach each of a back end's families of kernels."""
    if lib.backend == "host":
        return [{"instruction_set": isa} for isa in _native.instruction_sets()]
    return [{}, {"device": WITHOUT_DPAS}] if lib.backend == "sycl" else [{}]


def on_device(lib, keywords):
    return {k: lib.put(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}


def _check(lib, function, arguments, reference, dtype, keywords):
    keywords_there = on_device(lib, keywords)
    plan = dr.explain(function, *arguments, **keywords_there)
    results = function(*arguments, **keywords_there)
    epilogue = {name: value for name, value in keywords.items() if name != "split_k"}
    shown = {name: getattr(value, "shape", value) for name, value in keywords.items()}
    asked = epilogue.pop("reduce", None)
    if isinstance(asked, list):
        assert list(results._fields) == asked
    for reduce, result in (
        zip(asked, results, strict=True) if isinstance(asked, list) else [(asked, results)]
    ):
        got = lib.get(result)
        right = reference.accepts(got, reduce=reduce, **epilogue)
        assert right, f"{reduce} of {reference.values.shape} {shown}\n{plan}"
        indexed = (reduce or "").startswith("arg")
        assert got.dtype == (np.int64 if indexed else dtype.newbyteorder("="))
    assert plan.backend == lib.backend
    return plan


def check_gemm(lib, a, b, **keywords):
    """Returns the plan that ran."""
    reference = GemmReference.of_product(a, b)
    return _check(lib, dr.gemm, [lib.put(a), lib.put(b)], reference, a.dtype, keywords)


def check_tiles(lib, tiles, op, **keywords):
    reference = GemmReference.of_tiles(tiles, op)
    return _check(
        lib, dr.cooperative_reduce, [lib.put(tiles), op], reference, tiles.dtype, keywords
    )


def check_best(lib, a, b, k, mode, axis=-1, **terms):
    """For exact products, whose best values are to stay in the epilogue. Returns the plan."""
    keywords = {"reduce": "top_k", "k": k, "mode": mode, "axis": axis, **on_device(lib, terms)}
    plan = dr.explain(dr.gemm, lib.put(a), lib.put(b), **keywords)
    assert "as the tiles pass" in plan.why
    x = terms.get("alpha", 1) * (a.astype("f8") @ b.astype("f8")) + terms.get("bias", 0)
    x += terms.get("beta", 0) * terms.get("c", 0)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    best = np.argsort(-ranks if mode == "largest" else ranks, axis, "stable").take(range(k), axis)
    values, indices = map(lib.get, dr.gemm(lib.put(a), lib.put(b), **keywords))
    np.testing.assert_array_equal(indices, best, strict=True)
    np.testing.assert_array_equal(
        values, np.take_along_axis(x, best, axis).astype(a.dtype), strict=True
    )
    return plan


def random_view(rng, shape, dtype):
    """Permuted, padded, stepped or reversed."""
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    steps = [rng.choice([1, 1, 1, 1, 1, 2, -1]) for _ in shape]
    starts = [rng.choice([0, 0, 0, 1, 4]) for _ in shape]
    padded = [
        start + size * abs(step) for size, step, start in zip(shape, steps, starts, strict=True)
    ]
    owner = rng.standard_normal([padded[d] for d in order]).astype(dtype)
    view = owner.transpose(np.argsort(order))[tuple(slice(start, None) for start in starts)]
    return view[tuple(slice(None, None, step) for step in steps)]


def random_epilogue(rng, lib, shape, make, with_c=True):
    def broadcastable():
        return make(
            [size if rng.random() < 0.6 else 1 for size in shape[rng.integers(len(shape)) :]]
        )

    keywords = {}
    if rng.random() < 0.5:
        keywords["alpha"] = float(rng.choice([-2, 0.25]))
    if with_c and rng.random() < 0.3:
        keywords.update(beta=-0.5, c=broadcastable())
    if rng.random() < 0.5:
        keywords["bias"] = broadcastable()
    if rng.random() < ACTIVATED[lib.backend]:
        keywords["activation"] = str(rng.choice(["relu", "gelu", "sigmoid", "tanh", "silu"]))
    if rng.random() < 0.7:
        reduce = str(rng.choice(["sum", "mean", "max", "min", "argmax", "argmin", "logsumexp"]))
        axis = [-1, -2, None, (-2, -1)][rng.integers(3 if reduce.startswith("arg") else 4)]
        keywords.update(reduce=reduce, axis=axis, keepdims=bool(rng.random() < 0.3))
    return keywords


def random_product(rng, lib, dtype, sizes, plain=False):
    def make(shape):
        view = normal(shape, dtype, rng.integers(99)) if plain else random_view(rng, shape, dtype)
        if plain and len(shape) > 1 and rng.random() < 0.5:
            view = view.swapaxes(-1, -2).copy().swapaxes(-1, -2)
        return view if lib.can_hold(view) else view.copy()

    rows, columns, depth = (int(rng.choice(sizes)) for _ in range(3))
    batch = [int(size) for size in rng.integers(1, 4, rng.choice([0, 0, 0, 1, 2, 3]))]
    rows, columns = (min(size, 70) if batch else size for size in (rows, columns))
    a = make([size if rng.random() < 0.7 else 1 for size in batch] + [rows, depth])
    b = make(
        [size if rng.random() < 0.7 else 1 for size in batch[rng.integers(2) :]] + [depth, columns]
    )
    shape = (a[..., :0].astype("f4") @ b[..., :0, :].astype("f4")).shape
    return a, b, random_epilogue(rng, lib, shape, make)
