"""`dpreduce run`: a script, as Python would run it, with dpnp patched."""

import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

from dpreduce._bench.targets import Unavailable
from dpreduce._patch import patch_dpnp


def run(script: str, arguments: Sequence[str]) -> int:
    if not os.path.isfile(script):
        print(f"dpreduce: cannot open {script}: there is no such file", file=sys.stderr)
        return 2
    try:
        patch_dpnp()  # for good: the script's threads and exit handlers outlive this call
    except ImportError as error:
        raise Unavailable(str(error)) from error
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    # runpy would put the old __main__ back, under exit handlers and threads that still need this.
    main = sys.modules["__main__"] = ModuleType("__main__")
    path = main.__file__ = os.path.abspath(script)
    try:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec")
        exec(code, vars(main))
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") == __name__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
