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
        takes_workspace: bool,
        check: Callable[[int], None],
        /,
    ) -> None: ...
    def identify(self, stream: int, /) -> int: ...
    def run(
        self,
        stream: int,
        arrays: Sequence[int],
        workspace: CudaWorkspace | None,
        table: int,
        scalars: bytes,
        /,
    ) -> int: ...

class CudaWorkspace:
    def __init__(self, partials: int, zeroed: int, memory: object, /) -> None: ...

class Executable:
    def __init__(self, given: int, allocators: list[Any], steps: list[Any], /) -> None: ...
    def launch(
        self, arrays: Sequence[Any], addresses: Sequence[int], scalars: bytes, /
    ) -> None: ...

class Replay:
    def __init__(
        self,
        executable: Executable,
        inputs: list[int | np.ndarray],
        results: list[tuple[Callable[[], Any], Callable[[Any], int]]],
        scalars: bytes,
        out: int | None,
        gather: Callable[..., Any] | None,
        wrapping: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None,
        declined: type[Exception],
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
def strided(
    owner: object,
    address: int,
    dtype: np.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    writable: bool,
    /,
) -> np.ndarray: ...
def usm_owners(getter: object, memory: object, /) -> int: ...
def usm_unreachable(getter: object, shelf: dict[Any, Any], /) -> Any: ...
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

class GraphWalker:
    def __init__(self, node: type, step: type, form: type, memory: type, meet: Any, /) -> None: ...
    def describe(
        self, results: list[Any], stores: list[Any], held: dict[Any, Any], alignment: int, /
    ) -> tuple[Any, ...]: ...
    def readers(
        self, held: dict[Any, Any], computed: list[Any], regions: list[Any], /
    ) -> tuple[list[Any], list[Any]]: ...

class QuickRecorder:
    def __init__(self, parts: dict[str, Any], /) -> None: ...
    def record(self, operation: object, operands: tuple[Any, ...], /) -> Any: ...
    def node(self, operation: object, operands: tuple[Any, ...], /) -> Any: ...
    def read(self, array: Any, /) -> Any: ...
    def make(self, recorder: Any, node: Any, /) -> Any: ...
    def indexed(self, array: Any, key: Any, of_element: bool, /) -> Any: ...
    def view(self, array: Any, key: Any, /) -> Any: ...
    def live(self, references: list[Any], /) -> dict[Any, Any]: ...
