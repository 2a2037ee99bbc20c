"""Statistics of data that is spread over MPI ranks. Run it as `mpiexec -n 4 python ranks.py`."""

from typing import Any

import numpy as np
from mpi4py import MPI

import dpreduce as dr

ROWS, COLUMNS, CHUNKS = 50_000, 3, 4

try:
    import dpnp as library
except ImportError:
    library = np


def chunk(rank: int, number: int) -> Any:
    """Stands in for whatever a rank reads or computes."""
    rng = np.random.default_rng([rank, number])
    return library.asarray(rng.normal(1000 + rank, 1, (ROWS, COLUMNS)).astype("float32"))


def main() -> None:
    world = MPI.COMM_WORLD
    own = dr.Accumulator(["mean", "var", "argmax"], axis=0)
    for number in range(CHUNKS):
        own.update(chunk(world.rank, number))

    # Only the states travel. mpi4py combines objects in the order of their ranks, so the indices
    # are those of all the ranks' rows laid end to end.
    total = world.reduce(own, op=dr.Accumulator.merge, root=0)
    if total is not None:
        print("rows", total.count)
        for name, values in total.result()._asdict().items():
            print(name, *values.tolist())


if __name__ == "__main__":
    main()
