"""Parses the command line."""

import argparse
import sys
from collections.abc import Sequence

from dpreduce import __version__
from dpreduce._bench.targets import BACKENDS, Unavailable
from dpreduce._cli import bench, cache, compile, demo, doctor, report, run, selftest


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dpreduce", description="Fast, accurate reductions.")
    parser.add_argument("--version", action="version", version=f"dpreduce {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo_parser = commands.add_parser(
        "demo", help="time a script and a reduction on the best device"
    )
    demo_parser.add_argument("--backend", choices=BACKENDS, help="use this one instead")
    commands.add_parser("doctor", help="list the back ends and devices, and cure missing ones")
    cache_parser = commands.add_parser("cache", help="show the disk cache of built kernels")
    cache_parser.add_argument("--clear", action="store_true", help="empty it first")
    compile_parser = commands.add_parser(
        "compile", help="build a SYCL program that uses the C++ headers"
    )
    compile_parser.add_argument("source")
    compile_parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to icpx")
    run_parser = commands.add_parser("run", help="run an unchanged dpnp script in fused kernels")
    deferral = run_parser.add_mutually_exclusive_group()
    deferral.add_argument(
        "--no-defer", action="store_true", help="patch only dpnp's reductions, for debugging"
    )
    deferral.add_argument(
        "--report", action="store_true", help="end with what was fused and what not, by line"
    )
    run_parser.add_argument(
        "-m", action="store_true", help="SCRIPT names a module, as in python -m"
    )
    run_parser.add_argument("script")
    run_parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    selftest_parser = commands.add_parser(
        "selftest", help="check every strategy, finish and barrier on your devices"
    )
    selftest_parser.add_argument(
        "--timeout", type=float, default=300, metavar="SECONDS", help="for each group of checks"
    )
    selftest_parser.add_argument(
        "--every-fault", action="store_true", help="list each failed check, not a group's first few"
    )
    bench_parser = commands.add_parser("bench", help="time dpreduce beside the installed peers")
    for command, backends, part in (
        (selftest_parser, selftest.TARGETS, "groups"),
        (bench_parser, BACKENDS, "rows"),
    ):
        command.add_argument(
            "--backend", choices=backends, action="append", help="repeatable; default: all present"
        )
        command.add_argument(
            "--only", default="", metavar="TEXT", help=f"only {part} whose label holds TEXT"
        )
    bench.add_arguments(bench_parser)
    report_parser = commands.add_parser(
        "report", help="run the self-test and a short benchmark, and write a report to send"
    )
    report.add_arguments(report_parser)
    words = sys.argv[1:] if argv is None else list(argv)
    arguments = parser.parse_args(words)

    try:
        if arguments.command == "run":
            # argparse would drop a "--" that is meant for the script.
            own = words[words.index(arguments.script, 1) + 1 :]
            patch = run.Patch(defers=not arguments.no_defer, reports=arguments.report)
            return (run.run_module if arguments.m else run.run_script)(arguments.script, own, patch)
        if arguments.command == "doctor":
            return doctor.run()
        if arguments.command == "cache":
            return cache.run(clear=arguments.clear)
        if arguments.command == "compile":
            return compile.run([arguments.source, *arguments.arguments])
        if arguments.command == "selftest":
            if not arguments.timeout > 0:
                selftest_parser.error("--timeout must be positive")
            return selftest.run(
                arguments.backend,
                arguments.only,
                arguments.timeout,
                every_fault=arguments.every_fault,
            )
        if arguments.command == "report":
            return report.main(report_parser, arguments)
        if arguments.command == "demo":
            return demo.run(arguments.backend)
        return bench.main(bench_parser, arguments, words)
    except Unavailable as reason:
        print(f"dpreduce: {reason}", file=sys.stderr)
        return 1
