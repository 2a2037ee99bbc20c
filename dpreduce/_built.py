"""Keeps a checkout's dpreduce/ folder, which has no extension, from hiding the installed one."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec


def built_package_path(own_path: list[str]) -> list[str]:
    """Where the package's modules should be loaded from.

    All of them come from the installed copy: newer Python over an older extension could hand a
    kernel arguments that it misreads.
    """
    if find_spec("dpreduce._native"):
        return own_path
    for entry in sys.path:
        folder = os.path.join(entry, "dpreduce")
        if PathFinder.find_spec("dpreduce._native", [folder]):
            return [folder]
    raise ImportError(
        f"{own_path[0]} holds dpreduce's sources, and no built dpreduce is installed for "
        f'{sys.executable}. Run `pip install ".[sycl]"` in the checkout.'
    )
