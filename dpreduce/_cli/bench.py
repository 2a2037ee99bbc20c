"""`dpreduce bench`: its arguments, and what it does with them."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dpreduce._bench import report, run, tune
from dpreduce._bench.targets import find_target, present_targets
from dpreduce._core.devices import GPU_THRESHOLDS

USUAL_OUTPUT = Path("dpreduce-bench")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        choices=(*run.TABLES, "all"),
        action="append",
        help=f"repeatable; default: {', '.join(run.USUAL_TABLES)}",
    )
    parser.add_argument(
        "--tune", action="store_true", help="measure the planner's thresholds here, and save them"
    )
    parser.add_argument(
        "--start-from", choices=GPU_THRESHOLDS, help="with --tune on a GPU: this family's defaults"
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
    if arguments.tune:
        return _tune(parser, arguments)
    if arguments.start_from:
        parser.error("--start-from needs --tune")
    tables = arguments.table or run.USUAL_TABLES
    tables = run.TABLES if "all" in tables else tables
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


def _tune(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    if arguments.table or arguments.only or arguments.output:
        parser.error("--tune runs no tables, so it takes no --table, --only or --output")
    targets = list(map(find_target, arguments.backend or ())) or present_targets()[:1]
    if arguments.start_from and not all(target.is_gpu for target in targets):
        parser.error("--start-from is for GPUs")
    for target in targets:
        scale = run.scale_for(target, arguments.scale, quick=arguments.quick)
        try:
            if tune.run(target, scale, arguments.start_from, quick=arguments.quick):
                return 1
        except OSError as error:
            print(f"dpreduce: the table was not saved: {error}", file=sys.stderr)
            return 1
    return 0
