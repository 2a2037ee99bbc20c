"""A kernel with all its constant arguments: what every back end is given to bind.

Each kernel takes a pointer for each array, then any workspace (partial states, zeroed memory and a
table), then the arrays' shifts with the call's scalars, then a pass's work, and last a loader's
words.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dpreduce._core.plan import Workspace
from dpreduce._kernels.loader import Loader

# Keeps global ids below 2^31, which SYCL runtimes may assume.
MAX_GROUPS = 1 << 22


class Pass(NamedTuple):
    work: bytes
    groups: int
    light: bool = False  # not worth waking the host's threads for


class Dispatch(NamedTuple):
    kernel: str
    shifts: tuple[int, ...]  # bytes from each array's first element to where the kernel starts
    passes: tuple[Pass, ...]  # to be launched in order
    group_size: int | None = None  # None for a CPU's loops, which take jobs
    workspace: Workspace | None = None
    table: bytes = b""
    loader: Loader | None = None
    words: tuple[int, ...] = ()
    named_barriers: bool = False
    cluster: int = 1
    items_per_unit: int | None = None  # that the plan counts on, if not the usual number
    may_start_early: bool = False
    matrix_unit: str | None = None

    @property
    def _argument_words(self) -> int:
        return self.loader.argument_words(on_cpu=not self.group_size) if self.loader else 0

    @property
    def device_words(self) -> bytes:
        return pack_words(self.words[: self._argument_words])

    @property
    def device_table(self) -> bytes:
        return self.table + pack_words(self.words[self._argument_words :])


def pack_words(words: Iterable[int]) -> bytes:
    """Signed or not."""
    bits = [word & (1 << 64) - 1 for word in words]
    return struct.pack(f"={len(bits)}Q", *bits)


def in_launches(work: Callable[[int], bytes], groups: int) -> Iterator[Pass]:
    """Work-groups, in as many launches as they need. `work` takes the number of the first."""
    for first in range(0, groups, MAX_GROUPS):
        yield Pass(work(first), min(groups - first, MAX_GROUPS))
