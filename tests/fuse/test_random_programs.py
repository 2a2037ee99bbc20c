"""Seeded random expressions, views, reductions and layouts, against the unfused program."""

import random

import numpy as np
import pytest
from calls import INTEL_GPUS
from fusing import assert_same, namespace

import dpreduce as dr
from dpreduce._core.options import override

SHAPES = [(), (1,), (70,), (3, 50), (37, 19), (5, 1, 33), (4, 6, 10), (1100, 3), (2, 3, 2, 17)]
# Small integers keep most steps exact, so a comparison cannot flip by rounding.
EXACT = [
    "{} + {}",
    "{} - {}",
    "xp.clip({} * {}, -9, 9)",
    "xp.maximum({}, {})",
    "xp.where({0} > 1, {1}, 2 * {0})",
    "({} < {}).astype('i4')",
    "abs({}) // 2",
    "{} % 3",
    "-{}",
    "{} * scale",
    "xp.sort({0}[None], axis=-1)[0]",
]
REDUCTIONS = ["sum", "sum", "max", "min", "argmax", "argmin", "count_nonzero", "ptp", "nansum"]
ENDINGS = ["{}", "xp.tanh({} / 7)", "{}.mean(**{axes})", "{}.std(**{axes})", "{}.any(**{axes})"]


def random_array(rng, shape, lib):
    dtype = rng.choice(["f4", "f4", "i4", "i2", "f8" if lib.fp64 else "f4"])
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.3 else range(len(shape))
    steps = [rng.choice([1, 1, 1, 1, 2, -1]) for _ in shape]
    whole = [abs(steps[d]) * shape[d] + rng.choice([0, 0, 3]) for d in order]
    data = np.random.default_rng(rng.getrandbits(32)).integers(-4, 5, whole).astype(dtype)
    data = data.transpose(np.argsort(order)) if shape else data
    stepped = data[(*(slice(None, None, step) for step in steps), ...)]
    return stepped[(*(slice(n) for n in shape), ...)]


def random_axes(rng, rank, one=False):
    axis = rng.choice([None, *range(-rank, rank)])
    if rank > 1 and not one and rng.random() < 0.3:
        axis = tuple(rng.sample(range(rank), 2))
    return {"axis": axis, "keepdims": rng.random() < 0.6}


def random_view(rng, shape):
    if not shape:
        return "{}[None]"
    axis = rng.randrange(len(shape))
    key = rng.choice(["::-1", "1:", "::2", "-1", "None", ":-1"])
    return rng.choice(
        [
            f"{{}}[{':, ' * axis}{key}]",
            "{}.T",
            f"xp.moveaxis({{}}, {axis}, -1)",
            "{}.reshape(-1)",
            f"{{}}.reshape({shape[::-1]})",
            f"xp.broadcast_to({{}}, {(2, *shape)})",
        ]
    )


def random_program(rng, arrays):
    """Its source. Each step is tried on NumPy, which rejects those whose shapes do not fit."""
    scope = {f"x{k}": x for k, x in enumerate(arrays)}
    lines = [f"def program(xp, scale, {', '.join(scope)}):"]
    for _ in range(rng.randrange(3, 16)):
        first, second = rng.choice(list(scope)[-3:]), rng.choice(list(scope))
        shape, choice = scope[first].shape, rng.random()
        step = rng.choice(EXACT) if choice < 0.6 else random_view(rng, shape)
        if choice > 0.8:
            name = rng.choice(REDUCTIONS)
            step = f"xp.{name}({{}}, **{{{random_axes(rng, len(shape), 'arg' in name)}}})"
        step = step.format(first, second)
        try:
            value = np.asarray(eval(step, {"xp": np, "scale": 2.0}, scope))
        except (ValueError, IndexError):
            continue
        if value.size < 100_000 and abs(value).sum() < 1 << 22:
            scope[name := f"x{len(scope)}"] = value
            lines.append(f"    {name} = {step}")
    endings = [
        rng.choice(ENDINGS).format(name, axes=random_axes(rng, scope[name].ndim))
        for name in [list(scope)[-1], *rng.choices(list(scope), k=rng.randrange(3))]
    ]
    return "\n".join([*lines, f"    return {', '.join(endings)},"])


def check_seed(lib, seed):
    rng, xp = random.Random(seed), namespace(lib)
    shape = rng.choice(SHAPES)
    others = [[n if rng.random() < 0.7 else 1 for n in shape[rng.randrange(2) :]] for _ in "ab"]
    arrays = [random_array(rng, own, lib) for own in (shape, *others)]
    source, scope = random_program(rng, arrays), {}
    exec(source, scope)
    fused, given = dr.fuse(scope["program"]), [lib.put(x) for x in arrays]
    for scale in 2.0, -1.0:
        wanted = scope["program"](np, scale, *arrays)
        for got, want in zip(fused(xp, scale, *given), wanted, strict=True):
            got, want = lib.get(got), np.asarray(want)
            # The libraries promote differently, which test_elementwise.py covers.
            assert_same(
                got, want if lib.backend == "host" else want.astype(got.dtype), 1e-5, source
            )
    for array, data in zip(given, arrays, strict=True):
        assert_same(lib.get(array), data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")
@pytest.mark.parametrize("batch", range(4))
def test_random_programs(request, lib, batch):
    count = {"host": 50, "cuda": 12, "sycl": 2}[lib.backend]
    count *= 10 if request.config.getoption("--every-kernel") else 1
    for seed in range(batch, 4 * count, 4):
        check_seed(lib, seed)


@pytest.mark.backend("sycl")
@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")
def test_random_programs_as_a_gpu_plans_them(request, lib):
    with override(device=INTEL_GPUS["arc_b580"]._replace(fp64=lib.fp64)):
        for seed in range(100, 140 if request.config.getoption("--every-kernel") else 104):
            check_seed(lib, seed)
