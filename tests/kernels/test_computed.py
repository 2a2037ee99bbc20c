"""Loaders that store to any view, that know their positions, and whose addresses jump at seams."""

import math
import struct

import numpy as np
import pytest
from guards import MARGIN, POISON

from dpreduce import _native
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.options import current, override
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import encoded
from dpreduce._kernels.expression import Number
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.scan.prepare import SCRATCH, ScanRequest
from dpreduce._plans.shared.computed import POSITIONS, Computed, Seam
from dpreduce._plans.shared.framed import Buffers
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.executor import Executable
from dpreduce._runtime.program import OUT, Program, Site, bound

CODES = ("f4", "i1", "c8", "i2", "i8")
# Lines of these lengths are short, end in a part of a vector, or are shared by several jobs.
LENGTHS = (1, 2, 3, 5, 7, 9, 15, 16, 17, 33, 64, 67, 131, 400, 1100)


def launch(computed, views, numbers, out=None, axis=None, reverse=None):
    """Runs a map. With `out` it is a sum along an axis, and with `reverse` too a running one."""
    site = Site(views[0].backend, views[0].place, current.get())
    operand = Description(np.dtype("i8"), computed.shape, (0,) * len(computed.shape), 0)
    if out is None:
        step = bound(site, plan_map(site, site.device(), computed, ())[1], ())
        views = [*views, views[-1]]
    elif reverse is None:
        request = ReduceRequest(rules.SUM, axis)
        (step,) = request.prepare(site, {"a": operand}, None, False, computed).launches
        views = [*views, out]
    else:
        request = ScanRequest(ReduceRequest(rules.SUM, None), axis, reverse)
        target = out.described()
        computed = computed._replace(names=(SCRATCH,) * len(views))
        plan, step, _ = request.bound(site, {"a": operand}, computed, target, target, Buffers(OUT))
        scratch = out.kind.empty((plan.scratch_bytes + 1,), np.dtype("u1"), out)
        views = [out, scratch, out, *views, out]
    names = [f"array{k}" for k in range(len(views))]
    step = step._replace(operands=tuple((name, 0) for name in names), scalars=None)
    arrays, addresses = [x.array for x in views], [x.address for x in views]
    executable = Executable(Program(None, (step,)), names, views[0])
    executable.launch(arrays, addresses, struct.pack(f"={len(numbers)}q", *numbers))


class Placed:
    """Small random numbers, in a view of a poisoned buffer. `expected` is its twin on the host."""

    def __init__(self, lib, rng, shape, code, layout):
        dtype = np.dtype(code)
        if lib.backend == "host" and layout != "packed" and rng.random() < 0.2:
            dtype = dtype.newbyteorder()
        strides, stride = [], dtype.itemsize
        for size in reversed(shape):
            step = {"strided": 3, "reversed": -1}.get(layout, 1) if not strides else 1
            strides.insert(0, stride * step)
            stride *= size * abs(step) + (layout != "packed") * int(rng.integers(1, 5))
        if layout == "reversed":
            strides[0] = -abs(strides[0])
        unit = 1 if lib.backend == "host" else dtype.itemsize
        start = MARGIN + (layout != "packed") * unit * int(rng.integers(4))
        start -= sum((size - 1) * min(x, 0) for size, x in zip(shape, strides, strict=True))
        self.lib, self.memory = lib, np.full(stride + 3 * MARGIN, POISON, "u1")
        self.expected = np.ndarray(shape, dtype, self.memory, start, strides)
        re, im = rng.integers(0, 9, (2, *shape))
        self.expected[...] = re + 1j * im if dtype.kind == "c" else re
        self.whole = lib.put(self.memory)
        self.view = view_of(self.whole)
        self.shift, self.described = start, Description(dtype, shape, tuple(strides), start % 16)

    def check(self):
        np.testing.assert_array_equal(self.lib.get(self.whole), self.memory)


class Counted:
    """An array of positions."""

    shift = 0

    def __init__(self, shape, strides, beside):
        self.view, self.described = beside.view, Description(POSITIONS, shape, tuple(strides), 0)
        self.expected = np.tensordot(strides, np.indices(shape), 1)


def run(arrays, numbers=(), operands=(), stores=(), in_place=False, seams=(), **reduction):
    order = tuple(range(len(arrays[0].described.shape)))
    described, shifts = zip(*((x.described, x.shift) for x in arrays), strict=True)
    computed = Computed(described, shifts, order, operands, stores, len(numbers), in_place, seams)
    launch(computed, [x.view for x in arrays], numbers, **reduction)


@pytest.fixture
def cases(lib, plans):
    """Yields generators with a shape each. A device builds slowly, so it has fewer of them."""

    def generate(seed):
        sets = _native.instruction_sets() if lib.backend == "host" else [None]
        for number in range({"host": 24, "sycl": 3, "cuda": 6}[lib.backend]):
            rng = np.random.default_rng([seed, number])
            length = int(rng.choice(LENGTHS[:7] if number % 3 == 0 else LENGTHS[7:]))
            rows = [(41,), (3, 23), (80_000 // length,), ()][rng.integers(4 - (number % 3 == 0))]
            with override(instruction_set=sets[number // 3 % len(sets)]):
                yield rng, (*rows, length)

    return generate


def random_layout(rng):
    return str(rng.choice(["packed", "gaps", "strided", "reversed"]))


@pytest.mark.parametrize("layout", ["packed", "gaps", "strided", "reversed"])
def test_a_map_changes_a_view_in_place_exactly_once(lib, cases, layout):
    for rng, shape in cases(len(layout)):
        code = str(rng.choice(CODES))
        x, y, z = (
            Placed(lib, rng, shape, code, own) for own in (layout, "gaps", random_layout(rng))
        )
        old, other = (ex.element(k, code).parts for k in (0, 1))
        total = Number(*map(ex.add, old, other))
        stores = encoded(total, code), encoded(Number(*old), code)
        run([x, y, x, z], stores=stores, in_place=True)
        z.expected[...] = x.expected
        x.expected += y.expected
        for placed in x, y, z:
            placed.check()


def test_a_map_stores_to_any_view(lib, cases):
    for rng, shape in cases(1):
        code = str(rng.choice(CODES))
        x, y = (Placed(lib, rng, shape, code, random_layout(rng)) for _ in range(2))
        run([x, y], stores=(encoded(ex.element(0, code), code),))
        y.expected[...] = x.expected
        y.check()


def with_positions(lib, rng, shape):
    """The arrays, scalars, seams, expression and values of x plus two kinds of position."""
    x = Placed(lib, rng, shape, "i2", random_layout(rng))
    counting = Counted(shape, contiguous_strides(shape, 1), x)
    wild = Counted(shape, rng.choice([0, 1, -1, 7, -(1 << 33)], len(shape)).tolist(), x)
    narrow = ex.cast(ex.cast(ex.element(0, "i8").re, "i4"), "i8")
    value = narrow + ex.cast(ex.element(1, "i2").re, "i8") + ex.element(2, "i8").re
    return [counting, x, wild], (), (), value, counting.expected + x.expected + wild.expected


def with_rolls(lib, rng, shape):
    """The same for an array that is rolled along every axis, plus one that is rolled along one."""
    x, y = (Placed(lib, rng, shape, code, random_layout(rng)) for code in ("i2", "i1"))
    arrays, numbers, seams, want = [x, y], [], [], [x.expected, y.expected]
    shared = rng.integers(len(shape))
    for axis, size in enumerate(shape):
        distance = int(rng.choice([1, size - 1, rng.integers(size)])) % size
        # Positions may count in any step, and the later axes need not stay out of them.
        step, inner = int(rng.choice([1, 1, -1, 5, -3])), math.prod(shape[axis + 1 :])
        strides, first = [step * (d == axis) for d in range(len(shape))], distance
        if rng.random() < 0.3:
            strides[axis:], first = contiguous_strides(shape[axis:], step), distance * inner
        arrays.append(Counted(shape, strides, x))
        numbers.append(first * step + (step < 0))
        for k in range(1 + (axis == shared)):
            stride = arrays[k].described.strides[axis]
            arrays[k].shift += ((size if step > 0 else 0) - distance) * stride
            seams.append(Seam(k, len(arrays) - 1, len(numbers) - 1 - k, len(numbers)))
            numbers.append(size * stride * (-1 if step > 0 else 1))
            want[k] = np.roll(want[k], distance, axis)
    value = ex.cast(ex.element(0, "i2").re, "i8") * 16 + ex.cast(ex.element(1, "i1").re, "i8")
    return arrays, numbers, tuple(seams), value, want[0].astype("i8") * 16 + want[1]


def with_slanted_seam(lib, rng, shape):
    """The same for a choice between two arrays in one buffer, by positions of any strides."""
    both = Placed(lib, rng, (2, *shape), "i4", random_layout(rng))
    jump, *strides = both.described.strides
    both.described = both.described._replace(shape=shape, strides=tuple(strides))
    counted = Counted(shape, rng.integers(-3, 4, len(shape)).tolist(), both)
    threshold = int(rng.choice(counted.expected.ravel()))
    want = np.where(counted.expected >= threshold, both.expected[1], both.expected[0])
    value = ex.cast(ex.element(0, "i4").re, "i8")
    return [both, counted], (threshold, jump), (Seam(0, 1, 0, 1),), value, want.astype("i8")


SOURCES = with_positions, with_rolls, with_slanted_seam


@pytest.mark.parametrize("source", SOURCES)
def test_positions_and_seams_in_a_map(lib, cases, source):
    for rng, shape in cases(2):
        arrays, numbers, seams, value, want = source(lib, rng, shape)
        out = Placed(lib, rng, shape, "i8", random_layout(rng))
        stores = (encoded(Number(value + ex.element(len(arrays), "i8").re), "i8"),)
        run([*arrays, out, out], numbers, (), stores, True, seams)
        out.expected += want
        out.check()


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("running", [False, True])
def test_positions_and_seams_in_sums_and_scans(lib, cases, source, running):
    for rng, shape in cases(3 + running):
        arrays, numbers, seams, value, want = source(lib, rng, shape)
        axis, reverse = int(rng.integers(len(shape))), bool(rng.integers(2)) if running else None
        turned = (axis,) if reverse else ()
        want = np.flip(np.flip(want, turned).cumsum(axis), turned) if running else want.sum(axis)
        out = lib.put(np.zeros(want.shape, "i8"))
        reduction = {"out": view_of(out), "axis": axis, "reverse": reverse}
        run(arrays, numbers, (Number(value),), seams=seams, **reduction)
        np.testing.assert_array_equal(lib.get(out), want)
