"""Large NumPy results reuse the memory of those that have died."""

import sys

import numpy as np
import pytest
from subprocesses import PEAK_MEGABYTES, run_python

import dpreduce as dr

pytestmark = pytest.mark.backend("host")
ONES = np.ones(3 << 20, "f4")


def test_only_the_memory_of_a_dead_result_is_used_again():
    first = dr.cumsum(ONES)
    address, view = first.ctypes.data, first[-2:]
    del first
    second = dr.cumsum(2 * ONES)
    assert view.tolist() == [len(ONES) - 1, len(ONES)]
    del view
    third = dr.cumsum(ONES)
    assert third.ctypes.data == address != second.ctypes.data
    np.testing.assert_array_equal(2 * third, second)


def test_a_result_owns_its_data_and_can_be_resized():
    result = dr.cumsum(ONES)
    assert result.flags.owndata and result.base is None
    result.resize(len(ONES) + 2, refcheck=False)
    assert result[-3:].tolist() == [len(ONES), 0, 0]
    result.resize(2, refcheck=False)
    assert result.tolist() == [1, 2]


def test_numpy_keeps_its_own_allocator_after_a_failure():
    name = np._core.multiarray.get_handler_name
    with pytest.raises(MemoryError):
        dr.cumsum(np.broadcast_to(np.float32(1), (1 << 58,)))
    assert name(np.empty(1 << 20)) == "default_allocator" != name(dr.cumsum(ONES))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ever_new_sizes_do_not_pile_up():
    program = f"""
        import numpy as np, dpreduce as dr
        ones = np.ones(5 << 20, "f4")
        for size in range(4 << 20, 5 << 20, 1 << 14):
            dr.cumsum(ones[:size])
        print({PEAK_MEGABYTES})
    """
    assert int(run_python(program)) < 400  # megabytes, of the 1,150 that were allocated
