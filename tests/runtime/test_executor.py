"""Programs that are written by hand, as the graph's scheduler writes them."""

import gc
import struct
import sys
import weakref

import numpy as np
import pytest

from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._kernels import expression as ex
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.executor import Executable
from dpreduce._runtime.program import Buffer, Launch, Program, Site, bound, repeated

INT, ROW = np.dtype("i8"), 4
ROW_BYTES = ROW * INT.itemsize


def words(*numbers):
    return struct.pack(f"={len(numbers)}q", *numbers)


@pytest.fixture
def scaling(lib):
    """Makes a launch that stores `source * first scalar + second scalar`, for one row."""
    like = view_of(lib.put(np.zeros(1, INT)))
    site, row = Site(like.backend, like.place, Options()), Description(INT, (ROW,), (8,), 0)
    value = ex.element(0, "i8").re * ex.scalar(0, "i8") + ex.scalar(1, "i8")
    computed = Computed((row, row), (0, 0), (0,), (), ((value,),), 2)
    kernel = bound(site, plan_map(site, site.device(), computed, ())[1], ()).kernel
    return lambda source, target, scalars: Launch(kernel, (source, target, target), scalars)


def executed(lib, program, inputs, scalars=b""):
    views = [view_of(x) for x in inputs.values()]
    kind, executable = views[0].kind, Executable(program, list(inputs), views[0])
    arrays, addresses = [x.array for x in views], [x.address for x in views]
    for result in program.results:
        allocate, address_of = kind.allocator(result.shape, result.dtype, views[0])
        arrays.append(allocate())
        addresses.append(address_of(arrays[-1]))
    executable.launch(arrays, addresses, scalars)
    return [lib.get(kind.wrapped(x)).tolist() for x in arrays[len(views) :]]


def test_operands_have_offsets_and_scalars_have_three_forms(lib, scaling):
    forms = words(2, 1), None, (2, 0), (words(-1), 1)
    launches = [scaling(("x", ROW_BYTES), ("y", n * ROW_BYTES), x) for n, x in enumerate(forms)]
    program = Program(None, tuple(launches[:1] + launches[2:]), (Buffer("y", (4, ROW), INT),))
    data = np.arange(4 * ROW).reshape(4, ROW)
    (found,) = executed(lib, program, {"x": lib.put(data)[2:]}, words(10, 20, -30))
    wanted = [data[3] * a + b for a, b in ((2, 1), (-30, 10), (-1, 20))]
    assert [found[0], *found[2:]] == [x.tolist() for x in wanted]
    (found,) = executed(
        lib, program._replace(launches=launches[1:2]), {"x": lib.put(data)}, words(3, 4)
    )
    assert found[1] == (data[1] * 3 + 4).tolist()


@pytest.mark.parametrize("listed", [True, False])
def test_hundreds_of_inputs_buffers_and_launches(lib, scaling, listed):
    count = 300
    inputs = {f"x{n}": lib.put(np.full(ROW, n)) for n in range(count)}
    scratch = tuple(Buffer(f"t{n}", (ROW,), INT) for n in range(count))
    launches = [scaling((f"x{n}", 0), (f"t{n}", 0), (words(2), n)) for n in range(count)]
    launches += [scaling((f"t{n}", 0), ("y", n * ROW_BYTES), words(1, 1)) for n in range(count)]
    if not listed:
        launches = [repeated([*inputs, "y", *(x.name for x in scratch)], launches)]
    program = Program(None, tuple(launches), (Buffer("y", (count, ROW), INT),), scratch)
    found = executed(lib, program, inputs, words(*range(0, 10 * count, 10)))
    assert found == [[[12 * n + 1] * ROW for n in range(count)]]


def test_nothing_runs_if_scratch_cannot_be_had(lib, scaling):
    x = lib.put(np.ones(ROW, INT))
    launches = scaling(("x", 0), ("x", 0), words(0, 0)), scaling(("x", 0), ("t", 0), words(0, 0))
    with pytest.raises(MemoryError):
        executed(lib, Program(None, launches, (), (Buffer("t", (1 << 50,), INT),)), {"x": x})
    assert lib.get(x).tolist() == [1] * ROW


def test_an_executable_holds_no_array_and_checks_their_number(lib, scaling):
    like = view_of(lib.put(np.ones(ROW, INT)))
    array, launch = like.array, scaling(("x", 0), ("t", 0), (0, 1))
    before = sys.getrefcount(array)
    executable = Executable(Program(None, (launch,), (), (Buffer("t", (ROW,), INT),)), ["x"], like)
    executable.launch([array], [like.address], words(1, 1))
    del like
    assert sys.getrefcount(array) == before - 1
    with pytest.raises(ValueError, match="count of arrays"):
        executable.launch([array, array], [0, 0], b"")


def test_a_strided_array_shares_memory_and_keeps_it_alive(lib):
    data = np.arange(24, dtype="i4")
    whole = view_of(lib.put(data.copy())[12:])
    kind, step = whole.kind, 8 if lib.module == "torch" else -8
    rows = kind.strided(whole.array, whole.address - 16, data.dtype, (2, 3), (0, step))
    bits = kind.strided(whole.array, whole.address - 16, np.dtype("f4"), (), ())
    bits[...] = 1
    del whole, bits
    gc.collect()
    one = int(np.float32(1).view("i4"))
    assert lib.get(kind.wrapped(rows)).tolist() == [[one, 8 + step // 4, 8 + step // 2]] * 2


@pytest.mark.backend("host")
def test_a_strided_numpy_array_has_numpys_base_and_flags():
    x = np.arange(6.0)
    part = NUMPY.view(x[2:])
    view = NUMPY.strided(part.array, part.address, x.dtype, (2, 2), (8, 16), writable=False)
    assert view.base is x
    assert (view.flags.f_contiguous, view.flags.aligned, view.flags.writeable) == (
        True,
        True,
        False,
    )
    alive = weakref.ref(x)
    del x, part, view
    assert alive() is None
