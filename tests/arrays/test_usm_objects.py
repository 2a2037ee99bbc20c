"""Objects that only have a __sycl_usm_array_interface__."""

import gc

import numpy as np
import pytest
from calls import check_call, sample

import dpreduce as dr

pytestmark = pytest.mark.backend("sycl")
DATA = sample("sum", "f4", (6, 40))


class Foreign:
    def __init__(self, array, **changes):
        self.owner = array
        self.__sycl_usm_array_interface__ = array.__sycl_usm_array_interface__ | changes


class Convertible(Foreign):
    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it was copied")


@pytest.mark.parametrize("view", [DATA, DATA.T, DATA[::-2, 3:], DATA[2, 5, ...], DATA[:0]])
def test_any_view_is_reduced_on_its_queue(lib, view):
    array = lib.put(view)
    check_call(lib, "sum", view, array=Foreign(array))
    result = dr.sum(Foreign(array))
    assert (type(result), result.sycl_queue) == (type(array), array.sycl_queue)


def test_it_is_not_copied(lib):
    array = lib.put(DATA)[2:]
    assert dr._arrays.kind_of(Foreign(array)).view(Foreign(array)).address == array.data.ptr


def test_it_serves_as_every_other_argument(lib):
    x, out = lib.put(DATA), lib.xp.zeros(6, dtype="f4")
    target = Foreign(out)
    assert dr.sum(x, 1, out=target, where=Foreign(x > 0)) is target
    np.testing.assert_allclose(lib.get(out), DATA.sum(1, where=DATA > 0), rtol=1e-6)
    for function in dr.vecdot, lambda a, b: dr.gemm(a, b, reduce="max"), dr.rms_norm:
        other = x[0] if function is dr.rms_norm else x if function is dr.vecdot else x.T
        assert (function(Foreign(x), Foreign(other)) == function(x, other)).all()


def test_a_read_only_one_is_no_out(lib):
    out = lib.xp.zeros(6, dtype="f4")
    with pytest.raises(ValueError, match="read-only"):
        dr.sum(lib.put(DATA), 1, out=Foreign(out, data=(out.data.ptr, True)))


def test_its_owner_may_go_at_once(lib):
    total = dr.sum(Foreign(lib.xp.ones(1 << 22, dtype="i4")))
    gc.collect()
    lib.xp.zeros(1 << 22, dtype="i4")
    assert int(total) == 1 << 22


def test_one_that_numpy_could_convert_gives_numpy_results(lib):
    x, out = Convertible(lib.put(DATA)), np.zeros(6, "f4")
    assert type(dr.sum(x)) is np.float32
    assert dr.sum(x, 1, out=out, where=DATA > 0) is out
    np.testing.assert_allclose(out, DATA.sum(1, where=DATA > 0), rtol=1e-6)


def test_an_unsupported_type_is_named(lib):
    with pytest.raises(TypeError, match="byte order"):
        dr.sum(Foreign(lib.put(DATA), typestr=">f4"))
