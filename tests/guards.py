"""Poisoned margins around outputs and scratch, to catch a kernel that strays."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.plan import Workspace
from dpreduce._runtime import engine, repeat
from dpreduce._runtime.executor import Executable

POISON = 0xFF  # NaN as any float, so that reading unwritten scratch shows too
MARGIN = 256


class GuardedOut:
    """An out= with the given steps, inside a poisoned buffer."""

    def __init__(self, lib, shape, dtype, steps):
        self.lib = lib
        padded = [size * abs(step) + 2 for size, step in zip(shape, steps, strict=True)]
        size = int(np.prod(padded)) * dtype.itemsize
        memory = np.full(size + 2 * MARGIN, POISON, np.uint8)
        self.whole = lib.put(memory)
        part = tuple(
            slice(1, 1 + n * step, step) if step > 0 else slice(n * -step, 0, step)
            for n, step in zip(shape, steps, strict=True)
        )
        self.select = lambda m: m[MARGIN : MARGIN + size].view(dtype).reshape(padded)[(*part, ...)]
        view = self.select(memory)
        self.array = lib.alias(self.whole, view, view.ctypes.data - memory.ctypes.data)

    def result(self):
        memory = self.lib.get(self.whole).copy()
        result = self.select(memory).copy()
        self.select(memory)[...] = self.select(np.full_like(memory, POISON))
        assert (memory == POISON).all(), "something was written around out="
        return result


@contextmanager
def guarded_scratch(lib):
    """Gives each call scratch of exactly the size that it planned. Yields the blocks."""
    blocks = []

    def poisoned(size):
        blocks.append(lib.put(np.full(size + 2 * MARGIN, POISON, np.uint8)))
        return blocks[-1][MARGIN:-MARGIN]

    def scratch_allocator(kind, size, like):
        def allocate():
            return like.kind.view(poisoned(size)).array

        return allocate, lambda array: like.kind.view(array).address

    def executable(prepared, like):
        return Executable(prepared.program, prepared.names, like)

    kind = NUMPY if lib.backend == "host" else kind_of(lib.put(np.zeros(1, np.uint8)))
    replaced = mock.patch.object(type(kind), "scratch_allocator", scratch_allocator)
    pooled = _sycl_scratch(poisoned) if lib.backend == "sycl" else nullcontext()
    with (
        replaced,
        pooled,
        # A call that is remembered, or an executable that is cached, would find its own scratch.
        mock.patch.object(repeat, "run", lambda call, args, kwargs: call(*args, **kwargs)),
        mock.patch.object(engine.Prepared, "executable", executable),
        mock.patch.object(Workspace, "fits_pool", False),
    ):
        yield blocks
    for block in map(lib.get, blocks):
        margins = np.concatenate([block[:MARGIN], block[-MARGIN:]])
        assert (margins == POISON).all(), "something was written around the scratch"


def _sycl_scratch(poisoned):
    from dpctl.memory import as_usm_memory

    from dpreduce._backends import sycl

    class Guarded:
        def __init__(self, like, partial_bytes, zeroed_bytes):
            partials, zeroed = poisoned(max(partial_bytes, 1)), poisoned(max(zeroed_bytes, 1))
            zeroed[...] = 0
            self.memories = [as_usm_memory(x.get_array()) for x in (partials, zeroed)]
            self.last_use, self.lock = [], nullcontext()

    return mock.patch.object(sycl, "Scratch", Guarded)
