"""A device runtime's threads do not survive fork, and a child that calls into it hangs."""

import os
import sys

# Loaded once anything has asked for a SYCL device, whether or not that was dpreduce.
_SYCL_RUNTIMES = ("libintelocl", "libur_adapter")
_lost: set[str] = set()


def _note_lost_runtimes() -> None:
    if "dpreduce._backends.cuda" in sys.modules:
        _lost.add("CUDA")
    if "dpctl" in sys.modules and any(name in _loaded_libraries() for name in _SYCL_RUNTIMES):
        _lost.add("SYCL")


def _loaded_libraries() -> str:
    try:
        with open("/proc/self/maps", errors="replace") as maps:
            return maps.read()
    except OSError:
        return _SYCL_RUNTIMES[0]  # unknown, and an error is better than a hang


def require_runtime(runtime: str) -> None:
    if runtime in _lost:
        raise RuntimeError(
            f"{runtime} devices cannot be used after fork; start child processes with "
            "multiprocessing's 'spawn' method"
        )


os.register_at_fork(after_in_child=_note_lost_runtimes)
