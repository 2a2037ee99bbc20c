"""Legitimate programs that ask more of an array than arithmetic, against the plain function."""

import copy
import math
import pickle

import numpy as np
import pytest
from fusing import allocated, assert_same, namespace, uniform
from subprocesses import run_python

import dpreduce as dr
from dpreduce._recording import trees

(X,) = uniform((4, 6))


def reinterprets(x):
    (y := x * 2).dtype = "i4"
    return y + 1


def sums_under_a_mask_of_another_order(x):
    values = np.asfortranarray(x[:, :, None] * x[0])
    return values.sum(0, where=np.ascontiguousarray(values) > 0.5)


PROGRAMS = {
    "random_parameters": lambda x: np.random.default_rng(0).normal(x * 2, 1),
    "random_choice": lambda x: np.random.default_rng(0).choice(x[0] * 2, 3),
    "compiled_class": lambda x: pytest.importorskip("scipy.spatial").cKDTree(x * 2).query(x)[1],
    "python_numbers": lambda x: (complex(x.max()), round(x.max(), 2), math.floor(x.sum())),
    "indices": lambda x: (list("abcdef")[x[0].argmax()], "ab" * x[0].argmax(), f"{x.max():.2f}"),
    "copies": lambda x: (copy.deepcopy({"a": x * 2}), pickle.loads(pickle.dumps(x.T * 2))),
    "lists_of_arrays": lambda x: (np.array([x[0] * 2, x[1]]), np.r_[x[0] * 2, x.max()]),
    "callbacks": lambda x: np.piecewise(x * 2, [x > 0.5], [lambda part: part * 2, 0]),
    "new_dtype": reinterprets,
    "filled_with_none": lambda x: np.full_like(x, None),
    "reshaped_scalar": lambda x: x.max().reshape(()),
    "order_of_a_masked_sum": sums_under_a_mask_of_another_order,
}


@pytest.mark.backend("host")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PROGRAMS)
def test_values_types_and_orders(name):
    found, wanted = (f(X.copy()) for f in (dr.fuse(PROGRAMS[name]), PROGRAMS[name]))
    for got, want in zip(trees.leaves(found), trees.leaves(wanted), strict=True):
        assert type(got) is type(want)
        if type(want) is np.ndarray:
            assert got.strides == want.strides
            assert_same(got, want, 1e-6)
        else:
            assert got == want


@pytest.mark.backend("host", "sycl")  # CuPy has no read-only arrays
@pytest.mark.parametrize("of_argument", [True, False])
def test_an_array_that_the_function_makes_read_only_refuses_a_write(lib, of_argument):
    @dr.fuse
    def protects(x):
        doubled = x * 2
        (y := x if of_argument else doubled).flags["W"] = False
        y += 1

    with pytest.raises(ValueError, match="read-only"):
        protects(allocated(lib, X))


@pytest.mark.backend("host")
def test_compiled_code_that_needs_the_real_array_says_how_to_pass_it():
    def shuffles(x, real):
        np.random.default_rng(0).shuffle(real(y := x * 2))
        return y * 2

    with pytest.raises(TypeError, match=r"x\.__array__\(\)"):
        dr.fuse(shuffles)(X, lambda y: y)
    assert_same(dr.fuse(shuffles)(X, lambda y: y.__array__()), shuffles(X, np.asarray))


@pytest.mark.backend("host")
def test_a_write_through_an_argument_of_a_type_that_no_kernel_has():
    @dr.fuse
    def overwrites(records, field):
        before = field * 2
        records["u"] = 5
        return before

    records = np.ones(4, [("u", "f8"), ("v", "f8")])
    assert overwrites(records, records["u"]).tolist() == [2] * 4


@pytest.mark.backend("host")
def test_a_mapped_file_is_updated_and_flushed(tmp_path):
    @dr.fuse
    def raises(mapped):
        mapped += 1
        mapped.flush()

    raises(np.memmap(tmp_path / "data", "f4", "w+", shape=3))
    assert np.fromfile(tmp_path / "data", "f4").tolist() == [1] * 3


@pytest.mark.backend("host")
def test_a_container_that_the_function_drops_holds_its_real_array_again():
    inner = {"u": X}
    dr.fuse(lambda outer: outer.clear())({"inner": inner})
    assert inner["u"] is X


@pytest.mark.backend("host")
def test_a_list_that_contains_itself_is_passed_to_an_inner_fused_function():
    (arrays := [X]).append(arrays)
    inner = dr.fuse(lambda arrays: arrays[0].max())
    assert dr.fuse(lambda arrays: inner(arrays))(arrays) == X.max()


@pytest.mark.backend("host", "sycl")
def test_an_interrupt_at_any_line_of_the_set_up_or_the_end_does_no_lasting_harm(lib):
    """In a process of its own, since hooks that stayed would spoil other tests."""
    run_python(f"""
        import itertools, sys, types
        import numpy as np, dpreduce as dr, {namespace(lib).__name__} as xp

        def interrupts(frame, event, argument):
            global lines
            if frame.f_code.co_filename.endswith(("function.py", "_hooks.py", "dpnp_arrays.py")):
                lines -= event == "line"
                if not lines and event == "line":
                    raise KeyboardInterrupt
                return interrupts

        fused, x = dr.fuse(lambda x: x[1:]), xp.asarray(np.ones(3, "f4"))
        slot = vars(xp.ndarray).get("_array_obj")
        fused(x)
        for line in itertools.count(1):
            lines = line
            sys.settrace(interrupts)
            try:
                fused(x)
            except KeyboardInterrupt:
                pass
            sys.settrace(None)
            assert x[1:].shape == fused(x).shape == (2,), line
            assert type(np) is types.ModuleType, line
            assert vars(xp.ndarray).get("_array_obj") is slot, line
            if lines > 0:  # the call has no further line
                break
    """)
