"""Accumulator, against the oracle on all the chunks together."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from calls import INTEL_GPUS, OF_TWO, every_setting, refuses, sample, swapped, unaligned
from libraries import load_library
from oracle import check, on_device
from subprocesses import run_python

import dpreduce as dr
from dpreduce import _accumulator
from dpreduce._core.options import override
from dpreduce._functions.public import REDUCTIONS
from dpreduce._plans.reduce.fields import FIELDS

NAMES = [path.removeprefix("linalg.") for path in REDUCTIONS if not path.endswith(OF_TWO)]
CUTS = [1, 1, 40, 300]  # the second chunk is empty


def fed(lib, name, data, axis, cuts=CUTS, **keywords):
    accumulator = dr.Accumulator(name, axis, **keywords)
    for chunk in np.split(data, cuts, axis or 0):
        accumulator.update(lib.put(chunk.copy()))
    return accumulator


@pytest.mark.parametrize("name", NAMES)
def test_every_reduction(lib, name):
    # A CPU device takes seconds to build each kernel.
    for dtype in ("f4",) if lib.backend == "sycl" else ("f4", "f8", "f2", "u1", "i8", "b1", "c8"):
        if refuses(name, dtype):
            continue
        for shape, axis in ((500, 7), 0), ((3, 500, 2), 1), ((5, 500), -1), ((500, 3), None):
            data = sample(name, dtype, shape)
            result = fed(lib, name, data, axis).result()
            assert type(result).__module__.partition(".")[0] == lib.module
            check(lib.get(result), name, data, axis)


@pytest.mark.parametrize("dtype", ["f4", "i4", "c16"])
def test_a_list_of_reductions(lib, dtype):
    data = sample("nansum", dtype, (600, 9))
    result = fed(lib, FIELDS, data, 0, ddof=1, keepdims=True).result()
    assert result._fields == FIELDS
    for name, field in zip(FIELDS, result, strict=True):
        ddof = {"ddof": 1} if name.endswith(("var", "std")) else {}
        check(lib.get(field), name, data, 0, keepdims=True, note=name, fp64=lib.fp64, **ddof)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("sum", {"dtype": "f8", "initial": 5}),
        ("max", {"initial": 2.5, "keepdims": True}),
        ("std", {"correction": 1}),
        ("var", {"mean": 0.25}),
        ("var", {"mean": np.float64(0.25)}),
        ("vector_norm", {"ord": 3}),
        ("vector_norm", {"ord": -np.inf}),
    ],
)
def test_keywords_count_once(lib, name, keywords):
    data = sample(name, "f4", (400, 5))
    whole = REDUCTIONS.get(name, dr.linalg.vector_norm)(data, axis=0, **keywords)
    got = lib.get(fed(lib, name, data, 0, **keywords).result())
    whole = whole.astype(on_device(whole.dtype, lib.fp64))
    np.testing.assert_allclose(got, whole, rtol=2e-6, strict=True)


def test_arrays_that_go_with_each_chunk(lib):
    x, y = sample("sum", "f4", (2, 4, 300)), abs(sample("sum", "f4", (2, 4, 300), seed=1))
    mask = y > 0.5
    dot, mean = dr.Accumulator("vecdot"), dr.Accumulator(dr.mean, -1)
    average = dr.Accumulator("average", -1, returned=True)
    for part in np.s_[..., :100], np.s_[..., 100:]:
        first, second = (lib.put(np.asfortranarray(array[part])) for array in (x, y))
        dot.update(first, second)
        mean.update(first, where=lib.put(mask[part].copy()))
        average.update(first, weights=y[0, 0][part])
    check(lib.get(dot.result()), "vecdot", x, -1, other=y)
    check(lib.get(mean.result()), "mean", x, -1, where=mask)
    result, weight = average.result()
    np.testing.assert_allclose(lib.get(result), np.average(x, -1, y[0, 0]), atol=1e-6)
    np.testing.assert_allclose(lib.get(weight), y[0, 0].sum(), rtol=1e-6)


@pytest.mark.parametrize("name", ["argmax", "var"])
def test_every_strategy_and_view(lib, name):
    data = sample(name, "f4", (6, 400, 5))[::-1].transpose(2, 1, 0)
    array = lib.put(data)
    for setting in every_setting(lib, name):
        accumulator = dr.Accumulator(name, 1)
        with override(**setting):
            accumulator.update(array[:, :390]).update(array[:, 390:])
            check(lib.get(accumulator.result()), name, data, 1, note=str(setting))


@pytest.mark.parametrize(
    ("name", "dtype"), [("nansum", "f4"), ("var", "i2"), ("argmin", "i4"), (["min", "var"], "f4")]
)
def test_states_merge_across_back_ends_and_kernels(lib, name, dtype):
    """Odd memory, and a device without float64, would on their own use other operators."""
    first = name if isinstance(name, str) else name[-1]
    data = sample(first, dtype, (400, 6))
    parts = np.split(data, 4)
    total = dr.Accumulator(name, 0).update(swapped(parts[0]))
    total.merge(dr.Accumulator(name, 0).update(lib.put(parts[1].copy())))
    odd = unaligned(parts[2])
    total.update(lib.put(odd if lib.can_hold(odd) else parts[2].copy()))
    with override(device=INTEL_GPUS["arc_a770"] if lib.backend == "sycl" else None):
        total.update(lib.put(parts[3].copy()))
    result = total.result()
    check(result if first == name else result[-1], first, data, 0)


def test_many_small_chunks_lose_no_accuracy():
    data = (1e4 + np.random.default_rng(0).standard_normal(30_000)).astype("f4")
    for name in "sum", "var", "logsumexp":
        check(fed(load_library("numpy"), name, data, None, 3000).result(), name, data)


def test_the_others_data_counts_as_later():
    chunks = [1.0, 7.0, 7.0], [7.0, 2.0], [0.0, np.nan], [np.nan]
    for order in itertools.permutations(chunks, 3):
        first, second, third = (dr.Accumulator("argmax").update(chunk) for chunk in order)
        assert first.merge(second.merge(third)).result() == np.argmax(np.concatenate(order))
        assert third.result() == np.argmax(order[2])


def test_counts_and_indices_go_beyond_2_to_the_32():
    zeros = dr.Accumulator(["argmax", "mean"]).update(np.zeros(4, "f4"))
    extremes = dr.Accumulator("var").update(np.array([0, 65535], "u2"))
    for _ in range(40):
        zeros.merge(zeros)
        extremes.merge(extremes)
    assert zeros.update(np.ones(1, "f4")).count == 2**42 + 1
    assert zeros.result() == (2**42, np.float32(2.0**-42))
    assert extremes.result() == pytest.approx(65535**2 / 4, rel=1e-15)


def test_a_pickle_or_copy_goes_on_alone(lib):
    data = sample("var", "f4", (400, 3))
    accumulator = fed(lib, "var", data[:350], 0)
    for twin in pickle.loads(pickle.dumps(accumulator)), copy.deepcopy(accumulator):
        check(lib.get(twin.update(lib.put(data[350:].copy())).result()), "var", data, 0)
    check(lib.get(accumulator.result()), "var", data[:350], 0)


def test_a_pickle_of_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_accumulator, "PICKLE_VERSION", 99)
        pickled = pickle.dumps(dr.Accumulator("sum").update([1]))
    with pytest.raises(ValueError, match="pickled as version 99"):
        pickle.loads(pickled)


ROWS = np.ones((2, 3), "f4")


@pytest.mark.parametrize(
    ("misstep", "error", "words"),
    [
        (lambda x: x.update(ROWS.T), ValueError, r"\(any, 2\), and earlier data \(any, 3\)"),
        (lambda x: x.update(ROWS[0]), ValueError, "has shape"),
        (lambda x: x.update(ROWS.astype("f8")), TypeError, "holds float64"),
        (lambda x: x.update(ROWS.astype("U1")), TypeError, "does not support"),
        (lambda x: x.update(ROWS, where=ROWS > 0), TypeError, "comes with where"),
        (lambda x: x.update(ROWS, weights=ROWS), TypeError, "takes no weights"),
        (lambda x: x.merge(ROWS), TypeError, "takes an Accumulator"),
        (lambda x: x.merge(dr.Accumulator("std", 0)), ValueError, "cannot merge"),
        (lambda x: x.merge(dr.Accumulator("var", 1).update(ROWS)), ValueError, "cannot merge"),
        (lambda x: x.merge(dr.Accumulator("var", 0, ddof=1)), ValueError, "cannot merge"),
        (lambda x: x.merge(dr.Accumulator("var", 0).update(ROWS.T)), ValueError, "has shape"),
    ],
)
def test_a_mismatch_is_refused_and_changes_nothing(misstep, error, words):
    accumulator = dr.Accumulator("var", 0, ddof=0).update(np.arange(6, dtype="f4").reshape(2, 3))
    with pytest.raises(error, match=words):
        misstep(accumulator)
    assert (accumulator.count, accumulator.result().tolist()) == (2, [2.25] * 3)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: dr.Accumulator("median"), ValueError, "unknown reduction"),
        (lambda: dr.Accumulator(["sum", "prod"]), ValueError, "unknown statistic"),
        (lambda: dr.Accumulator("sum", ()), ValueError, "has none"),
        (lambda: dr.Accumulator("sum", ddof=1), TypeError, "takes no ddof"),
        (lambda: dr.Accumulator("sum", out=ROWS), TypeError, "takes no out"),
        (lambda: dr.Accumulator("sum", where=ROWS > 0), TypeError, "pass it to update"),
        (lambda: dr.Accumulator("sum").result(), ValueError, "no chunk"),
        (lambda: dr.Accumulator("max").update([]).result(), ValueError, "no elements"),
        (lambda: dr.Accumulator("nanargmax").update([np.nan]).result(), ValueError, "All-NaN"),
    ],
)
def test_what_has_no_answer_raises(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_other_spellings_of_one_setting_merge():
    first = dr.Accumulator("var", -2, ddof=1).update(ROWS)
    second = dr.Accumulator(dr.var, (0,), correction=1.0).update(4 * ROWS)
    assert first.merge(second).result().tolist() == [3] * 3


def test_single_numbers_keep_no_axis():
    result = dr.Accumulator("mean", keepdims=True).update(3.0).update(5.0).result()
    assert (result.shape, result) == ((), 4)


def test_a_chunk_of_nan_alone_is_no_error():
    accumulator = dr.Accumulator(["nanargmax", "nanmin"]).update([np.nan]).update([3.0, 4.0])
    assert accumulator.result() == (2, 3)


@pytest.mark.backend("host")
def test_no_wrong_bit_in_a_pickle_gives_another_result():
    program = """
        import pickle, warnings, numpy as np, dpreduce as dr
        warnings.simplefilter("ignore")
        total = dr.Accumulator("var", axis=0, ddof=1).update(np.eye(3, 300, dtype="f4"))
        stored, refused = pickle.dumps(total), 0
        for marker in b"M,\\x01", b"variance", b"ddof", b"f4", np.float32(1 / 3).tobytes()[2:]:
            start = stored.index(marker)
            for bit in range(8 * start, 8 * (start + len(marker))):
                damaged = bytearray(stored)
                damaged[bit // 8] ^= 1 << bit % 8
                try:
                    assert (pickle.loads(damaged).result() == total.result()).all()
                except AssertionError:
                    raise
                except Exception as error:
                    refused += "damaged" in str(error)
        print(refused > 50)
    """
    assert run_python(program) == "True"


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x._replace(form=x.form._replace(shape=(None, 33768))),
        lambda x: x._replace(form=x.form._replace(dtype=np.dtype("f8"))),
        lambda x: x._replace(length=-3),
        lambda x: x._replace(states=()),
        lambda x: x._replace(states=x.states * 2),
        lambda x: x._replace(states=(x.states[0]._replace(operator="nanvar"),)),
        lambda x: x._replace(states=(x.states[0]._replace(data=x.states[0].data[::-1]),)),
        lambda x: x._replace(states=(x.states[0]._replace(data=x.states[0].data.astype("u2")),)),
    ],
)
def test_states_are_checked_in_a_pickle_without_a_checksum(damage):
    members = dict(vars(dr.Accumulator("var", axis=0).update(np.ones((3, 1000), "f4"))))
    members["_partial"] = damage(members["_partial"])
    with pytest.raises(ValueError, match="damaged"):
        dr.Accumulator("sum").__setstate__({"version": 1, "members": members})
