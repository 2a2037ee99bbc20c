from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

has_kernels: bool
baseline_target: str

class HostCall:
    def __init__(
        self,
        loop: str,
        shifts: tuple[int, ...],
        passes: tuple[tuple[bytes, int, bool], ...],
        table: bytes,
        loader: int,
        words: bytes,
        code: object,
        /,
    ) -> None: ...
    def run(
        self, arrays: Sequence[int], scalars: bytes, partials: int, threads: int, /
    ) -> None: ...

class NumpyCalls:
    def __init__(self, prepare: Callable[..., tuple[Any, ...] | None], /) -> None: ...
    def run(self, array: Any, where: Any, out: Any, arguments: tuple[Any, ...], /) -> Any: ...
    def cache_clear(self) -> None: ...

class CudaCall:
    def __init__(
        self,
        driver: bytes,
        context: int,
        kernel: int,
        group_size: int,
        local_bytes: int,
        starts_early: bool,
        shifts: bytes,
        passes: tuple[tuple[bytes, int, bool], ...],
        words: bytes,
        /,
    ) -> None: ...
    def identify(self, stream: int, /) -> int: ...
    def run(
        self, stream: int, arrays: Sequence[int], workspace: Sequence[int], scalars: bytes, /
    ) -> int: ...

def instruction_sets() -> list[str]: ...
def available_threads() -> int: ...
def has_loop(loop: str, /) -> bool: ...
def state_bytes(loop: str, /) -> int: ...
def image(name: str, /) -> tuple[bytes, int, int] | None: ...
def image_names() -> list[str]: ...
def address(array: np.ndarray, /) -> int: ...
def prefer_huge_pages(start: int, size: int, /) -> None: ...
