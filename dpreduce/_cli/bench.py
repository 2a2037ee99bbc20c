"""`dpreduce bench`: its arguments, and what it does with them."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dpreduce._bench import report, run
from dpreduce._bench.targets import find_target, present_targets

USUAL_OUTPUT = Path("dpreduce-bench")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        choices=run.TABLES,
        action="append",
        help=f"repeatable; default: {', '.join(run.USUAL_TABLES)}",
    )
    parser.add_argument(
        "--quick", action="store_true", help="arrays 64 times smaller: a check, not a measurement"
    )
    parser.add_argument(
        "--scale", type=float, default=1, metavar="FACTOR", help="arrays so many times larger"
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="PREFIX",
        help=f"write PREFIX.json and PREFIX.svg; default: {USUAL_OUTPUT}",
    )


def main(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, words: Sequence[str]
) -> int:
    if not 1 / 4 <= arguments.scale <= 1024:
        parser.error("--scale must be from 0.25 to 1024")
    tables = arguments.table or run.USUAL_TABLES
    chosen = run.select(tables, arguments.only)
    if not chosen.labels():
        labels = "\n  ".join(run.select(tables).labels())
        parser.error(f"no row matches {arguments.only!r}; the rows are\n  {labels}")
    output = arguments.output
    if output and not (
        output.name and output.parent.is_dir() and os.access(output.parent, os.W_OK)
    ):
        parser.error(f"--output needs a name in a folder that can be written, not {output}")

    targets = list(map(find_target, arguments.backend or ())) or present_targets()
    sections = [
        run.run_tables(target, chosen, arguments.scale, quick=arguments.quick) for target in targets
    ]
    print()
    try:
        report.save(output or USUAL_OUTPUT, ["dpreduce", *words], sections)
    except OSError as error:
        print(f"dpreduce: the results were not saved: {error}", file=sys.stderr)
        if output:
            return 1
    return 0 if all(map(run.all_right, sections)) else 1
