"""Parses the command line."""

import argparse
import sys
from collections.abc import Sequence

from dpreduce._cli import bench, demo, doctor
from dpreduce._cli.rows import CORE_ROWS
from dpreduce._cli.targets import BACKENDS, Unavailable


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dpreduce", description="Fast, accurate reductions.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo_parser = commands.add_parser("demo", help="reduce a large array on the best device")
    demo_parser.add_argument("--backend", choices=BACKENDS, help="use this one instead")
    commands.add_parser("doctor", help="list the back ends and devices, and cure missing ones")
    bench_parser = commands.add_parser("bench", help="time dpreduce beside the installed peers")
    bench_parser.add_argument(
        "--backend", choices=BACKENDS, action="append", help="repeatable; default: all present"
    )
    bench_parser.add_argument(
        "--only", default="", metavar="TEXT", help="only rows whose label holds TEXT"
    )
    bench_parser.add_argument(
        "--quick", action="store_true", help="arrays 64 times smaller: a check, not a measurement"
    )
    arguments = parser.parse_args(argv)

    try:
        if arguments.command == "doctor":
            return doctor.run()
        if arguments.command == "demo":
            return demo.run(arguments.backend)
        rows = [row for row in CORE_ROWS if arguments.only in row.label]
        if not rows:
            labels = "\n  ".join(row.label for row in CORE_ROWS)
            bench_parser.error(f"no row matches {arguments.only!r}; the rows are\n  {labels}")
        return bench.run(arguments.backend, rows, quick=arguments.quick)
    except Unavailable as reason:
        print(f"dpreduce: {reason}", file=sys.stderr)
        return 1
