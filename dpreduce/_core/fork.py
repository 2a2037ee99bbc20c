"""A device runtime's threads do not survive fork, and a child that calls into it hangs."""

import os
import sys

# Mapped once anything has started the runtime, whether or not that was dpreduce.
_SIGNS = {"SYCL": ("libintelocl", "libur_adapter"), "CUDA": ("/dev/nvidia", "/dev/dxg")}
_lost: set[str] = set()


def _note_lost_runtimes() -> None:
    if any(name in sys.modules for name in ("dpctl", "cupy", "torch")):
        mapped = mapped_files()
        _lost.update(name for name, signs in _SIGNS.items() if any(s in mapped for s in signs))


def mapped_files() -> str:
    try:
        with open("/proc/self/maps", errors="replace") as maps:
            return maps.read()
    except OSError:
        return " ".join(signs[0] for signs in _SIGNS.values())  # an error is better than a hang


def require_runtime(runtime: str) -> None:
    if runtime in _lost:
        raise RuntimeError(
            f"{runtime} devices cannot be used after fork; start child processes with "
            "multiprocessing's 'spawn' method"
        )


os.register_at_fork(after_in_child=_note_lost_runtimes)
