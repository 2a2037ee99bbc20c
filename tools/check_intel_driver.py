"""Builds and submits every family of call on Intel's real GPU driver, with no card.

It proves that the driver takes the modules, the flags, the arguments and the ranges. No kernel
runs.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from debian_packages import NotInstallable, announce_skip
from intel_gpus import GPUS, Gpu, gpu_named
from no_card import Driver, driver

from dpreduce import _native

CHILD = Path(__file__).with_name("submit_calls.py")
TIME_LIMIT_SECONDS = 1800
# Users of the older GPUs often have only the OpenCL driver.
RUNS = (*((gpu, "level_zero") for gpu in GPUS), (gpu_named("tgllp"), "opencl"))


def submit(found: Driver, gpu: Gpu, interface: str, words: list[str]) -> tuple[bool, str]:
    """Whether all went well, and what the child said. A driver may end the process."""
    command = [*found.python(), "-X", "faulthandler", str(CHILD), gpu.name, *words]
    try:
        done = subprocess.run(
            command,
            env=found.environment(gpu, interface),
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        return False, str(error)
    if done.returncode:
        return False, f"{done.stdout}{done.stderr[-3000:]}(status {done.returncode})"
    return True, done.stdout.strip()


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", choices=[gpu.name for gpu in GPUS], help="only this one")
    parser.add_argument("--only", default="", metavar="TEXT", help="calls whose label holds this")
    parser.add_argument("--in-turns", action="store_true", help="make most calls on only one GPU")
    arguments = parser.parse_args(words)
    runs = [run for run in RUNS if arguments.gpu in (None, run[0].name)]
    turns = len(runs) if arguments.in_turns else 1
    start, failures = time.monotonic(), 0
    try:
        with driver() as found, ThreadPoolExecutor(_native.available_threads()) as pool:
            outcomes = [
                pool.submit(submit, found, *run, [arguments.only, str(turn % turns), str(turns)])
                for turn, run in enumerate(runs)
            ]
            for (gpu, interface), outcome in zip(runs, outcomes, strict=True):
                passed, text = outcome.result()
                failures += not passed
                state = "" if passed else "FAILED: "
                print(f"{state}{gpu.name} on {interface}: {text}", flush=True)
    except NotInstallable as error:
        announce_skip("no call was tried on Intel's GPU driver", error)
        return 0
    seconds = time.monotonic() - start
    print(f"{failures} of {len(runs)} failed in {seconds:.0f} s. Submitted only: nothing ran.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
