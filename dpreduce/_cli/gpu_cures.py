"""Why an Intel GPU is missing or builds nothing. Debian's driver package depends on neither the
Level Zero loader nor the graphics compiler, so either may be absent."""

import ctypes
import os
from pathlib import Path

RENDER_NODES = Path("/dev/dri")


def for_missing_gpu() -> str:
    if not _loads("libze_intel_gpu.so.1"):
        return (
            "If there is one, install Intel's compute runtime (libze-intel-gpu1, libze1, libigc2) "
            "and join the `render` group"
        )
    if not _loads("libze_loader.so.1"):
        return "Its driver is installed, but the Level Zero loader is not: install libze1"
    nodes = list(RENDER_NODES.glob("renderD*"))
    if not nodes:
        return f"Its driver is installed, but {RENDER_NODES} holds no GPU, as in a container"
    if not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return f"You may not open {nodes[0]}: join the `render` group, and log in again"
    if selector := os.environ.get("ONEAPI_DEVICE_SELECTOR"):
        return f"Your ONEAPI_DEVICE_SELECTOR={selector} may hide it: unset that variable"
    return "If there is one, update libze-intel-gpu1 and Linux to versions that know it"


def for_broken_gpu() -> str:
    if _loads("libigc.so.2") or _loads("libigc.so.1"):
        return "Update the device's driver"
    return "Intel's graphics compiler is missing: install libigc2"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
