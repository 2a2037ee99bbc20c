"""Keeps a SYCL kernel's memory alive until it has finished.

dpctl does this with a host task, which doubles the time of a small call. Its thread also competes
with the kernel for the cores of a CPU device. So the memory waits in a list, which the next call or
a sleepy thread clears.
"""

import threading
import time
from collections import deque
from typing import Any

from dpreduce._core.dpctl_api import is_complete

POLL_SECONDS = 0.01
# Beyond this the device is far behind, and host tasks will not be noticed.
MOST_WAITING = 256

_waiting: deque[tuple[Any, list[Any]]] = deque()
_clearing = threading.Lock()
_wanted = threading.Event()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def hold(event: Any, memories: list[Any]) -> bool:
    """False if the caller must see to it in another way."""
    _release_finished()
    if len(_waiting) >= MOST_WAITING or not (_thread or _start()):
        return False
    _waiting.append((event, memories))
    if not _wanted.is_set():
        _wanted.set()
    return True


def _release_finished(*, in_any_order: bool = False) -> None:
    if not _waiting or not _clearing.acquire(blocking=False):
        return
    try:
        for _ in range(len(_waiting)):
            if is_complete(_waiting[0][0]):
                _waiting.popleft()
            elif in_any_order:
                _waiting.rotate(-1)
            else:
                break
    finally:
        _clearing.release()


def _start() -> bool:
    global _thread
    with _starting:
        if not _thread:
            thread = threading.Thread(target=_serve, name="dpreduce-release", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # out of threads, or Python is shutting down
                return False
            _thread = thread
    return True


def _serve() -> None:
    while _wanted.wait():
        time.sleep(POLL_SECONDS)
        if _waiting:
            _release_finished(in_any_order=True)
        else:
            _wanted.clear()
            if _waiting:
                _wanted.set()
