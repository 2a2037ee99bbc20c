"""Keeps a SYCL kernel's memory alive until it has finished.

dpctl does this with a host task, which doubles the time of a small call. Its thread also competes
with the kernel for the cores of a CPU device. So the memory waits in a list, which the next call or
a sleepy thread clears. Nothing here takes a lock that a KeyboardInterrupt could leave held.
"""

import itertools
import threading
import time
from queue import SimpleQueue
from typing import Any

from dpreduce._core.dpctl_api import is_complete

POLL_SECONDS = 0.01
# Beyond this the device is far behind, and host tasks will not be noticed.
MOST_WAITING = 256

_waiting: dict[int, tuple[Any, list[Any]]] = {}
_numbers = itertools.count()
_alarms: SimpleQueue[None] = SimpleQueue()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def hold(event: Any, memories: list[Any]) -> bool:
    """False if the caller must see to it in another way."""
    _release_finished()
    if len(_waiting) >= MOST_WAITING or not (_thread or _start()):
        return False
    try:
        _waiting[next(_numbers)] = event, memories
    finally:
        if _alarms.empty():
            _alarms.put(None)
    return True


def _release_finished(*, in_any_order: bool = False) -> None:
    for number, (event, _) in _waiting.copy().items():
        if is_complete(event):
            _waiting.pop(number, None)
        elif not in_any_order:
            break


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
    while True:
        _alarms.get()
        while _waiting:
            time.sleep(POLL_SECONDS)
            _release_finished(in_any_order=True)
