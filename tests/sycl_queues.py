"""Holds a SYCL queue's work back, so that a test can run ahead of the device."""

import threading
from contextlib import contextmanager

import numpy as np


class Gate:
    """The host task that drops it lasts until it is opened."""

    def __init__(self, opened):
        self.opened, self.maker = opened, threading.get_ident()

    def __del__(self):
        if threading.get_ident() != self.maker and not self.opened.wait(60):
            self.opened.set()


@contextmanager
def held_back(queue, array):
    """Earlier work that writes 42 to the array's first element, but not before the block ends."""
    from dpreduce._core import dpctl_api

    answer, opened = np.int32([42]), threading.Event()
    queue.wait()
    keep_alive = getattr(queue, "keep_args_alive", None) or queue._submit_keep_args_alive
    while dpctl_api.is_complete(gate := keep_alive((Gate(opened),), [])):
        pass  # the task came first, and left the Gate to this thread
    gated = queue.memcpy_async(array.get_array().usm_data, answer, 4, [gate])
    dpctl_api.publish(queue, gated)
    try:
        yield lambda: [not dpctl_api.is_complete(x) for x in dpctl_api.pending_events(queue)]
        assert not opened.is_set(), "something waited for the queue until the gate gave up"
    finally:
        opened.set()
        gated.wait()
