"""Dask arrays, on threads and on a cluster of two processes."""

import os
import signal

import numpy as np
import pytest
from calls import function_named, sample
from oracle import check
from test_accumulator import NAMES

import dpreduce as dr

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.backend("host")


def computed(lazy):
    """What the graph promises must be what it gives."""
    assert isinstance(lazy, da.Array)
    result = lazy.compute()
    assert (np.shape(result), result.dtype) == (lazy.shape, lazy.dtype)
    return result


@pytest.mark.parametrize("name", NAMES)
def test_every_reduction(name):
    for dtype in "f4", "i2":
        data = sample(name, dtype, (40, 9, 12))
        x = da.from_array(data, chunks=((1, 0, 4, 5, 5, 5, 20), 4, 12))
        for axis, keepdims in (None, False), (None, True), (0, False), (-1, True), ((0, 1), False):
            if not ("arg" in name and isinstance(axis, tuple)):
                lazy = function_named(name)(x, axis=axis, keepdims=keepdims)
                check(computed(lazy), name, data, axis, keepdims=keepdims)


def test_nothing_is_read_until_it_is_asked_for_and_stats_reads_once():
    data, reads = sample("var", "f4", (60, 8)), []
    x = da.from_array(data, chunks=(7, 3))
    x = x.map_blocks(lambda chunk: reads.append(1) or chunk, meta=data[:0])
    lazy = dr.stats(x, ["argmin", "var"], axis=0)
    assert not reads
    index, variance = dask.compute(lazy.argmin, lazy.var)
    assert len(reads) == x.npartitions
    check(index, "argmin", data, 0)
    check(variance, "var", data, 0)


def test_the_first_tie_wins_through_a_deep_tree():
    data = np.zeros((64, 64), "f4")
    data[[40, 9, 9], [0, 63, 50]] = 1
    with dask.config.set(split_every=2):
        assert computed(dr.argmax(da.from_array(data, chunks=(5, 7)))) == 9 * 64 + 50
        assert computed(dr.argmax(da.from_array(data.ravel(), chunks=37))) == 9 * 64 + 50


def test_other_arrays_and_keywords():
    data, other = sample("sum", "f8", (30, 20)), abs(sample("sum", "f8", (30, 20), seed=1))
    x, y = da.from_array(data, chunks=(7, 6)), da.from_array(other, chunks=11)
    for function, arrays, keywords in [
        (dr.sum, 1, {"where": y > 1, "initial": 3, "axis": 0}),
        (dr.max, 1, {"where": other[0] > 1, "initial": -9}),
        (dr.var, 1, {"mean": x.mean(0, keepdims=True), "axis": 0, "ddof": 1}),
        (dr.mean, 1, {"dtype": "f4", "axis": ()}),
        (dr.average, 1, {"weights": other[:, 0], "axis": 0}),
        (dr.average, 1, {"weights": y.T, "axis": (1, 0)}),
        (dr.vecdot, 2, {"axis": 0}),
        (dr.linalg.vecdot, 2, {}),
        (dr.linalg.vector_norm, 1, {"ord": 1, "axis": 1}),
    ]:
        (eager,) = dask.compute(keywords)
        want = function(*(data, other)[:arrays], **eager)
        got = computed(function(*(x, y)[:arrays], **keywords))
        np.testing.assert_allclose(got, want, rtol=1e-12, strict=True)


def test_a_mask_follows_the_rechunking_for_an_index():
    data = np.zeros((2, 4))
    data[0, 3] = 1
    lazy = dr.stats(da.from_array(data, 2), iter(["argmax"]), where=np.ones((2, 4), bool))
    assert computed(lazy.argmax) == 3


def test_arrays_of_one_element_or_none():
    assert computed(dr.sum(da.from_array(np.array(3)), keepdims=True)) == 3
    assert computed(dr.vecdot(da.zeros(0, chunks=((0, 0),)), np.zeros(0))) == 0


def test_chunks_of_unknown_size():
    data = sample("sum", "f4", (500,))
    x = da.from_array(data, chunks=60)
    for name in "argmax", "var":
        check(getattr(dr, name)(x[x > 0]).compute(), name, data[data > 0])
    assert dr.sum(x[x > 0], where=False).compute() == 0
    rows = da.from_array(data.reshape(100, 5), chunks=(30, 2))
    assert dr.argmax(rows[rows[:, 0] > 0]).compute() == np.argmax(
        data.reshape(100, 5)[data[::5] > 0]
    )


@pytest.mark.backend("sycl", "cuda")
def test_a_chunk_is_reduced_where_it_lives(lib, monkeypatch):
    if lib.module == "torch":
        pytest.skip("Dask does not hold tensors")
    from dpreduce._runtime import engine

    data, backends, run = sample("var", "f4", (64, 6)), [], engine.execute
    meta = lib.xp.empty((0, 0), dtype="f4")
    chunks = [dask.delayed(lib.put)(part.copy()) for part in np.split(data, 4)]
    x = da.concatenate([da.from_delayed(chunk, (16, 6), meta=data[:0]) for chunk in chunks])
    lazy = dr.var(x, axis=0)
    monkeypatch.setattr(
        engine, "execute", lambda *args: backends.append(args[1]["a"].backend) or run(*args)
    )
    result = lazy.to_delayed()[0].compute(scheduler="sync")
    assert backends == [lib.backend] * 4 + ["host"]
    assert type(result) is type(meta)
    check(lib.get(result), "var", data, 0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: dr.sum(x, axis=2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: dr.sum(x, out=np.zeros(())), TypeError, "no out="),
        (lambda x: dr.argmax(x, axis=(0, 1)), TypeError, "one integer axis"),
        (lambda x: dr.max(x[:0]), ValueError, "no elements"),
        (lambda x: dr.stats(x, ["median"]), ValueError, "unknown statistic"),
        (lambda x: dr.sum(x.astype("U3")), TypeError, "does not support"),
        (lambda x: dr.sum(x, where=None), TypeError, "must hold booleans"),
        (lambda x: dr.softmax(x), TypeError, "takes no Dask array"),
        (lambda x: dr.explain(dr.sum, x), TypeError, "explain one chunk"),
        (lambda x: dr.Accumulator("sum").update(x), TypeError, "one chunk at a time"),
    ],
)
def test_bad_calls_raise_before_any_work(call, error, words):
    with pytest.raises(error, match=words):
        call(da.ones((4, 4), chunks=2))


@pytest.fixture
def client(tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path}
    addresses = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(**settings, **addresses) as cluster, cluster.get_client() as own:
        yield own


def test_on_two_processes_of_which_one_is_killed_midway(client, tmp_path):
    data, folder = sample("var", "f4", (4000, 5)), str(tmp_path)

    def read(chunk, deadly, block_id=None):
        with open(f"{folder}/reader-{os.getpid()}", "a") as log:
            log.write(".")
            enough = log.tell() >= 12
        if deadly and enough:
            try:
                os.mkdir(f"{folder}/killed")
            except FileExistsError:
                return chunk
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    for deadly in False, True:
        x = da.from_array(data, chunks=(100, 5)).map_blocks(read, deadly, meta=data[:0])
        lazy = dr.stats(x, ["mean", "var", "argmax"], axis=0)
        for name, got in zip(lazy._fields, client.gather(client.compute(list(lazy))), strict=True):
            check(got, name, data, 0)
        readers = list(tmp_path.glob("reader-*"))
        assert len(readers) >= 2
        assert tmp_path / f"reader-{os.getpid()}" not in readers
        assert (tmp_path / "killed").exists() == deadly
        for log in readers:
            log.unlink()


@pytest.mark.backend("host")
@pytest.mark.parametrize("unknown", [0, 1])
def test_other_arrays_and_indices_with_chunks_of_unknown_size(unknown):
    whole = np.random.default_rng(0).random((9, 9))
    lazy, picks = da.from_array(whole, chunks=(2, 4)), np.arange(9) % 4 > 1
    index = (slice(None),) * unknown + (da.from_array(picks, chunks=lazy.chunks[unknown]),)
    x, data = lazy[index], whole.compress(picks, unknown)
    row, column = data[0], data[:, :1]
    for call in (
        lambda f, x: f.vecdot(x, x),
        lambda f, x: f.vecdot(row, x),
        lambda f, x: f.vecdot(x, x[:, None][:, :, :] if unknown else x, axis=-1),
        lambda f, x: f.average(x, 1, row),
        lambda f, x: f.average(x, 0, x[:, 0] if not unknown else column[:, 0]),
        lambda f, x: f.sum(x, 0, where=row > 0.5),
        lambda f, x: f.sum(x, 1, where=column > 0.5),
        lambda f, x: f.var(x, 1, mean=f.mean(x, 1, keepdims=True)),
        lambda f, x: f.var(x, 0, mean=f.mean(x, 0, keepdims=True)),
        lambda f, x: f.argmax(x),
        lambda f, x: f.argmin(x, 1),
        lambda f, x: f.argmin(x, 0),
    ):
        np.testing.assert_allclose(call(dr, x).compute(), call(np, data))


@pytest.mark.backend("host")
def test_unknown_chunks_that_differ_are_not_broadcast():
    x = da.arange(8.0, chunks=4)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        dr.average(x[x > 2], weights=x[x < 5]).compute()
