"""Makes a call again on arrays in SYCL's memory, from their allocations.

On a CPU device, making views of them would take a third of a small call's time.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._arrays.dpnp_arrays import UsmKind
from dpreduce._backends.sycl import SyclLaunch
from dpreduce._core.dpctl_api import AllocationError
from dpreduce._kernels.images import KernelUnavailable

# With the places of its arrays among the arguments and then the new ones, and its scalars.
Bound = tuple[SyclLaunch, Sequence[int], bytes]


def replay_on_allocations(
    inputs: Mapping[str, View],
    new: Sequence[tuple[tuple[int, ...], np.dtype]],
    launches: Sequence[Bound],
    results: int,
    gather: Callable[..., Any] | None,
) -> Callable[[tuple[Any, ...], tuple[int, ...]], Any] | None:
    """The first few new arrays are the results. None if the inputs' kinds of memory differ."""
    like = next(iter(inputs.values()))
    kind = like.kind
    assert isinstance(kind, UsmKind)
    if len({x.array.usm_type for x in inputs.values()}) > 1:
        return None
    allocators = [kind.allocator(shape, dtype, like)[0] for shape, dtype in new]
    like = dataclasses.replace(like, array=None)  # a replay holds none of the user's arrays
    unwrapped, wrapped, no_offsets = kind.unwrapped, kind.wrapped, [0] * len(new)
    steps = [(x.on_allocations, itemgetter(*places), scalars) for x, places, scalars in launches]

    def replay(arrays: tuple[Any, ...], addresses: tuple[int, ...]) -> Any:
        memories = [unwrapped(array).usm_data for array in arrays]
        offsets = [at - memory._pointer for at, memory in zip(addresses, memories, strict=True)]
        try:
            fresh = [allocate() for allocate in allocators]
            memories += [array.usm_data for array in fresh]
            offsets += no_offsets
            for launch, own, scalars in steps:
                launch(like, own(memories), own(offsets), scalars)
        except (AllocationError, KernelUnavailable):
            return None
        return gather(*map(wrapped, fresh[:results])) if gather else wrapped(fresh[0])

    return replay
