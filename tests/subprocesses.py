"""Runs a program in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

# A program's peak memory, on Linux. getrusage's would include that of the test runner.
PEAK_MEGABYTES = 'int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10'


def run_python(program, *, cwd=None, **variables):
    """Returns what it printed. It starts without the OpenCL setting that this process made."""
    environment = {k: v for k, v in os.environ.items() if k != "OCL_ICD_FILENAMES"} | variables
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=cwd,
        env=environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
