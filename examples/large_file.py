"""The mean and variance of a float32 file through Dask, by dpreduce and by Dask's own functions.

python large_file.py data.bin --make 4    # first writes 4 GiB of random numbers there
"""

import argparse
import os
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

import dpreduce as dr

CHUNK = 1 << 23  # elements


def mapped_chunk(path: str, block_info: dict[Any, Any]) -> np.ndarray:
    ((start, stop),) = block_info[None]["array-location"]
    return np.memmap(path, "float32", "r", offset=4 * start, shape=stop - start)


def open_lazily(path: str) -> Any:
    """Each task maps its own chunk, so the pages are let go when it ends."""
    chunks = da.core.normalize_chunks(CHUNK, (os.path.getsize(path) // 4,))
    return da.map_blocks(mapped_chunk, path, chunks=chunks, meta=np.empty(0, "float32"))


def make(path: str, gibibytes: float) -> None:
    rng = np.random.default_rng(0)
    with open(path, "xb") as file:
        for _ in range(max(round(gibibytes * 2**28 / CHUNK), 1)):
            (rng.standard_normal(CHUNK, dtype="float32") + np.float32(100)).tofile(file)


def report(name: str, lazy: Callable[[], Any]) -> None:
    tracemalloc.start()
    values = dask.compute(*lazy())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        dask.compute(*lazy())
        times.append(time.perf_counter() - start)
    print(f"{name:<22} {sorted(times)[1]:6.3f} s {peak / 2**20:6.1f} MiB allocated ", *values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--make", type=float, metavar="GIB", help="write the file; it must be new")
    arguments = parser.parse_args()
    if arguments.make:
        make(arguments.path, arguments.make)
    x = open_lazily(arguments.path)
    report("dpreduce mean and var", lambda: dr.stats(x, ["mean", "var"]))
    report("Dask var", lambda: [x.var()])


if __name__ == "__main__":
    main()
