"""`dpreduce report`: runs the doctor, the self-test and a short benchmark, and writes one file.

Each step is that command in a process of its own. This one never touches a device, so it lives to
write the report.
"""

import argparse
import os
import shlex
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dpreduce._bench.targets import BACKENDS
from dpreduce._cli import selftest
from dpreduce._cli.anonymous import anonymous
from dpreduce._cli.child import run_child
from dpreduce._cli.doctor import environment
from dpreduce._core.files import write_whole

# Unbuffered and with the fault handler, a step that dies leaves its figures and its Python stack.
DPREDUCE = (sys.executable, "-u", "-X", "faulthandler", "-m", "dpreduce")
TABLES = ("rows", "gemm")
PASSED, INTERRUPTED = "ok", "INTERRUPTED"


class Step(NamedTuple):
    title: str
    words: list[str]
    limit: float | None


class Result(NamedTuple):
    step: Step
    verdict: str
    seconds: float
    printed: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("dpreduce-report.md"),
        metavar="FILE",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--backend",
        choices=selftest.TARGETS,
        action="append",
        help="repeatable; default: those with a GPU, or without one all that are present",
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only groups of checks whose label holds TEXT"
    )
    parser.add_argument(
        "--quick", action="store_true", help="time tiny arrays: a check, not a measurement"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=900,
        metavar="SECONDS",
        help="for each group of checks and each table of figures",
    )


def main(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    output = arguments.output
    if not arguments.timeout > 0:
        parser.error("--timeout must be positive")
    if output.is_dir() or not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        parser.error(f"--output needs a name in a folder that can be written, not {output}")

    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for step in _steps(arguments):
                _run(step, Path(scratch), results)
            is_complete = True
        except KeyboardInterrupt:
            is_complete = False
    passed = is_complete and all(result.verdict == PASSED for result in results)
    outcome = "Every step passed." if passed else "**Some steps failed.**"
    if not is_complete:
        outcome = "**The run was interrupted, so some steps are missing.**"
    try:
        write_whole(str(output), _markdown(outcome, results).encode())
    except OSError as error:
        print(f"dpreduce: the report was not saved: {error}", file=sys.stderr)
        return 1
    print(f"\n{outcome.strip('*')} Wrote {output}, which you can read and then send.")
    return 0 if passed else 1


def _steps(arguments: argparse.Namespace) -> Iterator[Step]:
    limit = arguments.timeout
    yield Step("Devices", ["doctor"], limit)
    for backend in dict.fromkeys(arguments.backend or _usual_backends(limit)):
        checks = ["selftest", "--backend", backend, "--every-fault", "--timeout", f"{limit:g}"]
        checks += ["--only", arguments.only] if arguments.only else []
        yield Step(f"Self-test on {backend}", checks, None)  # it limits each of its groups itself
        for table in TABLES if backend in BACKENDS else ():
            words = ["bench", "--backend", backend, "--table", table]
            yield Step(f"Speed on {backend}: {table}", words + ["--quick"] * arguments.quick, limit)


def _usual_backends(limit: float) -> list[str]:
    answers = {backend: selftest.find_device(backend, limit).last for backend in selftest.TARGETS}
    present = {backend: found for backend, found in answers.items() if "missing" not in found}
    if not any(found.get("is_gpu") for found in present.values()):
        return list(present)
    # A back end that died before it answered may be a GPU with a broken driver.
    return [backend for backend, found in present.items() if found.get("is_gpu", True)]


def _run(step: Step, scratch: Path, results: list[Result]) -> None:
    """Adds its result, also if it is interrupted: what it had printed may show where it hung."""
    print(f"{step.title} ... ", end="", flush=True)
    # The benchmark's own files would be left in the user's folder.
    files = ["--output", str(scratch / "bench")] if step.words[0] == "bench" else []
    start, verdict = time.perf_counter(), INTERRUPTED
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            ending = run_child([*DPREDUCE, *step.words, *files], output, step.limit)
            verdict = PASSED if ending.status == 0 else f"FAILED: {ending.cause}"
        finally:
            output.seek(0)
            printed = "".join(line for line in output if not line.startswith(f"wrote {scratch}"))
            results.append(Result(step, verdict, time.perf_counter() - start, printed))
    print(verdict, flush=True)


def _markdown(outcome: str, results: Sequence[Result]) -> str:
    lines = ["# dpreduce report", "", outcome, "", _quoted(environment()), ""]
    lines += ["| Step | Result | Seconds |", "|---|---|--:|"]
    lines += [f"| {x.step.title} | {x.verdict} | {x.seconds:.0f} |" for x in results]
    for step, _, _, printed in results:
        command = shlex.join(["dpreduce", *step.words])
        lines += ["", f"## {step.title}", "", _quoted(f"$ {command}\n{printed}")]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """As an indented block, which nothing in the text can end."""
    return textwrap.indent(anonymous(text).rstrip(), "    ")
