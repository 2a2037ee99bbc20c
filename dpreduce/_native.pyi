from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

has_kernels: bool
baseline_target: str
KEY_ALIGNMENT: int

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

class Replay:
    MOST_NEW: int
    def __init__(
        self,
        allocators: list[tuple[Callable[[], Any], Callable[[Any], int]]],
        launches: list[tuple[Any, ...]],
        out: int | None,
        results: int,
        gather: Callable[..., Any] | None,
        /,
    ) -> None: ...
    def __call__(self, arrays: tuple[Any, ...], addresses: tuple[int, ...], /) -> Any: ...

class ExchangedGlance: ...

def instruction_sets() -> list[str]: ...
def available_threads() -> int: ...
def has_loop(loop: str, /) -> bool: ...
def state_bytes(loop: str, /) -> int: ...
def image(name: str, /) -> tuple[bytes, int, int] | None: ...
def image_names() -> list[str]: ...
def address(array: np.ndarray, /) -> int: ...
def repeat(
    known: dict[tuple[Any, ...], Any],
    glances: dict[type, object],
    options: ContextVar[Any],
    anew: Callable[..., Any],
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    /,
) -> Any: ...
def exchanged_glance(capsule: object, rest: Callable[[Any], Any], /) -> ExchangedGlance | None: ...
def prefer_huge_pages(start: int, size: int, /) -> None: ...
