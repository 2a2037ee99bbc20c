"""`dpreduce run`: a script, as Python would run it, with dpnp patched."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence

from dpreduce._cli.targets import Unavailable
from dpreduce._patch import patch_dpnp


def run(script: str, arguments: Sequence[str]) -> int:
    if not os.path.exists(script):
        print(f"dpreduce: cannot open {script}: there is no such file", file=sys.stderr)
        return 2
    try:
        patch_dpnp()  # for good: the script's threads and exit handlers outlive this call
    except ImportError as error:
        raise Unavailable(str(error)) from error
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
