"""Random programs around a product, cut into tiny panels. Their data are small whole numbers, so
the order of the additions cannot matter."""

import numpy as np
import pytest
from fusing import assert_same, namespace
from products import random_view

import dpreduce as dr

REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "any")


def step(xp, rng, z, earlier):
    """Keeps the array's size, and its values whole and small."""
    axis, choice = int(rng.integers(z.ndim)), rng.integers(12)
    along = [-1 if d == axis else 1 for d in range(z.ndim)]
    alike = [x for x in earlier if x.shape == z.shape]
    if choice < 3:
        return z - getattr(z, ("max", "min")[choice % 2])(axis if choice else None, keepdims=True)
    if choice < 5:
        return xp.where(xp.arange(z.shape[axis]).reshape(along) % 5 > choice - 3, z, -z)
    if choice == 5:
        return z.swapaxes(axis, -1)
    if choice == 6:
        return z.reshape(-1, z.shape[-1]) if z.ndim > 2 else z[None]
    if choice == 7:
        return xp.clip(z, -2, 2) @ xp.sign(z[..., :9, :]).swapaxes(-1, -2)
    if choice == 8:
        return (xp.flip(z, axis), xp.roll(z, 2, axis), xp.sign(z.cumsum(axis)))[rng.integers(3)]
    return xp.maximum(z, alike[rng.integers(len(alike))] - 1)


def program(xp, a, b, seed):
    rng = np.random.default_rng(seed)
    values, results = [(abs(a) if seed % 3 else a) @ b], []
    for _ in range(rng.integers(5)):
        values.append(step(xp, rng, values[-1], values))
    for z in values[-1], *(values[k] for k in rng.integers(len(values), size=rng.integers(3))):
        axis = (None, *range(z.ndim))[rng.integers(z.ndim + 1)]
        reduced = getattr(z, REDUCTIONS[rng.integers(len(REDUCTIONS))])
        results.append(reduced(axis) if rng.random() < 0.9 else z + 1)
    return results


def check_program(lib, seed):
    rng, xp = np.random.default_rng([seed, 1]), namespace(lib)
    rows, columns = (int(rng.choice([9, 33, 64, 129, 200])) for _ in range(2))
    depth, batches = int(rng.integers(12, 20)), [(), (), (3,), (2, 3)][rng.integers(4)]
    shapes = (*batches, rows, depth), (*batches[rng.integers(3) :], depth, columns)
    a, b = (random_view(rng, shape, "f4") for shape in shapes)
    for x in a, b:
        x[...] = rng.integers(-1, 2, x.shape)
    found = dr.fuse(program)(xp, lib.put(a), lib.put(b), seed)
    for got, want in zip(found, program(np, a, b, seed), strict=True):
        assert_same(lib.get(got), want, note=seed)


@pytest.mark.parametrize("cuts", ["tiny_panels", "only_panels"])
def test_random_programs(lib, cuts, request):
    request.getfixturevalue(cuts)
    for seed in range(25 if lib.backend != "sycl" else 2):
        check_program(lib, seed)
