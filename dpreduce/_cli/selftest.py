"""`dpreduce selftest`: runs the checks in child processes, and prints a report of them.

This process never touches a device, so a driver's crash or hang cannot take the report with it.
"""

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from dpreduce._bench.targets import BACKENDS, XPU, Unavailable
from dpreduce._cli.child import run_child
from dpreduce._cli.doctor import environment

CHILD = (sys.executable, "-m", "dpreduce._cli.selftest_checks")
SHOWN_LINES = 5
TARGETS = (*BACKENDS, XPU)


class Outcome(NamedTuple):
    messages: list[dict[str, Any]]
    death: str  # "" if the child ended by itself, and well
    details: list[str]

    @property
    def last(self) -> dict[str, Any]:
        return self.messages[-1] if self.messages else {}


def run(backends: Sequence[str] | None, only: str, seconds: float, *, every_fault: bool) -> int:
    most_faults = None if every_fault else SHOWN_LINES
    print(environment())
    verdicts = []
    for backend in backends or TARGETS:
        outcome = find_device(backend, seconds)
        found = outcome.last
        if outcome.death or not found:
            print(f"\n{backend}")
            verdicts.append(_report("finding the device", outcome, 0, most_faults))
        elif "missing" in found:
            if backends:
                raise Unavailable(found["missing"])
            print(f"\n{found['missing']}")
        else:
            print(f"\n{backend} on {found['device']}", flush=True)
            for group in (name for name in found["groups"] if only in name):
                start = time.perf_counter()
                outcome = _run_child([backend, group], seconds)
                verdicts.append(_report(group, outcome, time.perf_counter() - start, most_faults))
    if not verdicts:
        raise Unavailable(f"no group of checks matches {only!r}")
    print(f"\n{sum(verdicts)} of {len(verdicts)} groups passed.")
    if not all(verdicts):
        print("Please paste all of this into a bug report.")
    return 0 if all(verdicts) else 1


def find_device(backend: str, seconds: float) -> Outcome:
    """Looks for the back end's device in a child process. The child's last message describes the
    device and its groups of checks, or says why it is missing."""
    return _run_child([backend], seconds)


def _run_child(arguments: list[str], seconds: float) -> Outcome:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        status, cause = run_child([*CHILD, *arguments], output, seconds)
        output.seek(0)
        lines = [line.rstrip() for line in output if line.strip()]

    messages, chatter = [], []
    for line in lines:
        try:
            messages.append(dict(json.loads(line)))
        except (TypeError, ValueError):
            chatter.append(line)
    if status == 0:
        return Outcome(messages, "", [])
    death = "HANG" if status is None else "CRASH"
    if messages and "started" in messages[-1]:
        cause += f" in {messages[-1]['started']}"
    return Outcome(messages, death, [cause, *chatter[-SHOWN_LINES:]])


def _report(group: str, outcome: Outcome, seconds: float, most_faults: int | None) -> bool:
    finished = [message for message in outcome.messages if "finished" in message]
    faults = [
        f"{message['finished']}: {message['fault']}" for message in finished if message["fault"]
    ]
    state = outcome.death or ("FAILED" if faults or not finished else "ok")
    passed = f"{len(finished) - len(faults)} of {len(finished)}"
    print(f"  {state:<7}{group:<52}{passed:>11} checks {seconds:5.0f} s")
    for line in outcome.details + faults[:most_faults]:
        print(f"         {line}")
    sys.stdout.flush()
    return state == "ok"
