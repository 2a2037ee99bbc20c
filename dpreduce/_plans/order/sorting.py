"""Many quantiles, from keys that the array's own library sorts.

A selection compares each element with every quantile, so beyond a few of them a sort is quicker.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import code_of, dtype_of
from dpreduce._core.fork import imported
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.plan import Plan
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared import framed, keys
from dpreduce._runtime.program import Buffer, Launch, LibraryKernel, Site

# Quantiles times the bytes of a key, up to which selection is quicker. A GPU's library sorts one
# vector much more quickly than many. Measured on a Zen 3, and with CuPy on an H200.
CPU_SELECTED_BYTES, GPU_VECTOR_SELECTED_BYTES, GPU_SELECTED_BYTES = 32, 64, 256
KEYS_PER_THREAD = 1 << 18
# A device's library needs several times the memory of what it sorts, so it gets blocks of slices.
BLOCK_KEYS = 1 << 26


def sorts_quicker(wanted: int, key_bytes: int, slices: Slices, device: Device) -> bool:
    """The threads do not count, as the two ways may differ in a result's last bit."""
    on_gpu = GPU_SELECTED_BYTES if slices.number > 1 else GPU_VECTOR_SELECTED_BYTES
    return wanted * key_bytes > (CPU_SELECTED_BYTES if device.architecture == "cpu" else on_gpu)


def sorted_ends(
    site: Site, array: Description, slices: Slices, table: Description, rank_row: str
) -> tuple[Plan, list[Launch], list[Buffer]]:
    """Fills the scratch "low" and "high" with the keys on both sides of each quantile.

    "last" gets each slice's largest key. If ranks are found by count, "own_ranks" gets those.
    """
    element = code_of(array.dtype, "")
    key, shape = dtype_of(keys.key_code(element)), (slices.number, table.shape[1])
    scratch = [Buffer("keys", (slices.number, slices.length), key)]
    scratch += [Buffer(name, shape[::-1], key) for name in ("low", "high")]
    scratch.append(Buffer("last", (slices.number,), key))
    scratch += [Buffer("own_ranks", (*shape, 2), table.dtype)] * (rank_row == "by_count")
    reduced = [d for d in range(len(array.shape)) if d not in slices.kept]
    order = slices.kept + framed.by_distance(array, reduced)
    walked = array._replace(
        shape=tuple(array.shape[d] for d in order), strides=tuple(array.strides[d] for d in order)
    )
    plan, copying = framed.mapping(site, [("a", walked)], "keys", keys.key_of(element))
    buffers = [Buffer("ranks", table.shape, table.dtype), *scratch]
    layouts = tuple(
        (x.dtype, x.shape, contiguous_strides(x.shape, x.dtype.itemsize)) for x in buffers
    )
    device = site.device()
    on_cpu = not framed.runs_work_groups("quantiles", site, device)
    function = functools.partial(_with_numpy, device.compute_units) if on_cpu else _on_gpu
    sorting = Launch(LibraryKernel(function, layouts), tuple((x.name, 0) for x in buffers))
    return plan, [copying, sorting], scratch


def sorted_rows(matrix: View, device: Device) -> View:
    """Of a C-ordered matrix of keys, which it may overwrite."""
    kind = matrix.kind
    if matrix.backend == "host":
        _sort_in_threads(_as_array(matrix, NUMPY), device.compute_units)
    elif device.architecture == "cpu":
        copy = kind.to_host(matrix)
        _sort_in_threads(copy, device.compute_units)
        return kind.from_host(copy, matrix)
    else:
        _sort_on_gpu(_as_array(matrix, kind), kind)
    return matrix


def _sort_in_threads(rows: np.ndarray, threads: int) -> None:
    threads = min(threads, rows.size // KEYS_PER_THREAD)
    if threads < 2:
        rows.sort()
        return
    with ThreadPoolExecutor(threads) as pool:
        parts = np.array_split(rows, min(threads, len(rows)))
        # A few long rows are cut at their medians, until every thread has a part.
        while 2 * len(parts) <= threads:
            parts = [half for halves in pool.map(_halves, parts) for half in halves]
        list(pool.map(np.ndarray.sort, parts))


def _halves(rows: np.ndarray) -> list[np.ndarray]:
    middle = rows.shape[1] // 2
    rows.partition(middle)
    return [rows[:, :middle], rows[:, middle:]]


def _with_numpy(threads: int, *views: View) -> None:
    """Also for a SYCL CPU device, on copies: dpnp's sort takes 20 to 50 times as long there."""
    kind, on_host = views[0].kind, views[0].backend == "host"
    arrays = [_as_array(x, NUMPY if on_host else kind) for x in views]
    own = arrays if on_host else [kind.to_host(kind.view(x)) for x in arrays]
    _sort_in_threads(own[1], threads)
    _pick(np, *own)
    for array, found in () if on_host else zip(arrays[2:], own[2:], strict=True):
        target = kind.view(array)
        kind.assign(target, kind.from_host(found, target))


def _on_gpu(*views: View) -> None:
    arrays, kind = [_as_array(x, x.kind) for x in views], views[0].kind
    _sort_on_gpu(arrays[1], kind)
    with arrays[1].device if kind.library == "CuPy" else nullcontext():
        _pick(_module_of(kind), *arrays)


def _module_of(kind: Kind) -> Any:
    name = {"CuPy": "cupy", "PyTorch": "torch"}.get(kind.library)
    return imported(name) if name else imported("dpreduce._core.dpctl_api").tensors()[0]


def _sort_on_gpu(ordered: Any, kind: Kind) -> None:
    step = max(BLOCK_KEYS // ordered.shape[1], 1)
    with ordered.device if kind.library == "CuPy" else nullcontext():
        for start in range(0, ordered.shape[0], step):
            rows = ordered[start : start + step]
            if kind.library == "CuPy":
                (rows[0] if len(rows) == 1 else rows).sort()  # one vector has a quicker sort
            elif kind.library == "PyTorch":
                rows[...] = rows.sort().values
            else:
                rows[...] = _module_of(kind).sort(rows)


def _pick(
    xp: Any, ranks: Any, ordered: Any, low: Any, high: Any, last: Any, *by_count: Any
) -> None:
    last[...] = ordered[:, -1]
    for own_ranks in by_count:
        nan = keys.last_key(f"i{ordered.itemsize}")
        own_ranks[...] = ranks[xp.sum(ordered != nan, axis=1)]
        ranks = own_ranks
    lower = ranks[..., 0]
    for ends, index in (low, lower), (high, lower + (ranks[..., 1] != 0)):
        if index.shape[0] == 1:
            ends[...] = ordered.T[index[0]]
        elif xp.__name__ == "torch":
            ends[...] = ordered.gather(1, index).T
        else:
            ends[...] = xp.take_along_axis(ordered, index, axis=1).T


def _as_array(view: View, kind: Kind) -> Any:
    return kind.strided(view.array, view.address, view.dtype, view.shape, view.strides)
