"""Runs a program that may crash or hang inside a driver, and says how it ended."""

import contextlib
import signal
import subprocess
from collections.abc import Sequence
from typing import IO, NamedTuple


class Ending(NamedTuple):
    status: int | None  # None if it was stopped at the time limit
    cause: str


def run_child(command: Sequence[str], output: IO[str], seconds: float | None) -> Ending:
    """`output` is a file and no pipe: a child that is stuck in a driver may never close its end."""
    child = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        status = child.wait(seconds)
    except subprocess.TimeoutExpired:
        return Ending(None, f"stopped at the limit of {seconds:g} s")
    finally:
        child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(5)
    cause = f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))
    return Ending(status, cause)
