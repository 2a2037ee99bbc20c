from collections.abc import Callable
from typing import Any

import numpy as np

has_kernels: bool

class HostCall:
    def __init__(
        self,
        loop: str,
        problem: bytes,
        schedule: bytes,
        table: bytes,
        shifts: bytes,
        normalises: bool,
        /,
    ) -> None: ...
    def run(
        self, source: int, other: int, mask: int, target: int, partials: int, threads: int, /
    ) -> None: ...

class NumpyCalls:
    def __init__(self, prepare: Callable[..., tuple[Any, ...] | None], /) -> None: ...
    def run(self, array: np.ndarray, arguments: tuple[Any, ...], /) -> Any: ...
    def cache_clear(self) -> None: ...

class CudaCall:
    def __init__(
        self,
        driver: bytes,
        context: int,
        kernel: int,
        group_size: int,
        starts_early: bool,
        shifts: bytes,
        schedule: bytes,
        passes: tuple[tuple[bytes, int], ...],
        /,
    ) -> None: ...
    def identify(self, stream: int, /) -> int: ...
    def run(
        self,
        stream: int,
        source: int,
        other: int,
        mask: int,
        target: int,
        partials: int,
        zeroed: int,
        table: int,
        /,
    ) -> int: ...

class HostGemm:
    def __init__(self, loop: str, problem: bytes, /) -> None: ...
    def run(self, first_operand: int, call: bytes, threads: int, /) -> None: ...

def instruction_sets() -> list[str]: ...
def available_threads() -> int: ...
def state_bytes(loop: str, /) -> int: ...
def image(name: str, /) -> bytes | None: ...
def image_names() -> list[str]: ...
def address(array: np.ndarray, /) -> int: ...
def prefer_huge_pages(start: int, size: int, /) -> None: ...
