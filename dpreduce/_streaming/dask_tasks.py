"""Runs the work on a chunk in whichever thread Dask has chosen for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dpreduce._arrays import kind_of
from dpreduce._core.options import Options, override


@contextmanager
def task_on(chunks: Sequence[Any], options: Options) -> Iterator[None]:
    """Puts the caller's options in force. Other threads made the chunks and will take the results,
    and dpctl may not order this thread's work with theirs. So a task waits before and after."""
    _wait_for_threads(chunks)
    with override(**options._asdict()):
        yield
    _wait_for_threads(chunks)


def _wait_for_threads(chunks: Sequence[Any]) -> None:
    for chunk in chunks:
        kind_of(chunk).wait_for_threads(chunk)
