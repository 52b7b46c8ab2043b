"""`hangdoc attach`: diagnoses a running tree and leaves it running."""

import argparse

from hangdoc.api import attach
from hangdoc.cli.common import add_output_arguments, emit, prose_stream
from hangdoc.report.terminal import print_result
from hangdoc.store import new_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=int, help="the process at the top of the tree")
    reach = parser.add_mutually_exclusive_group()
    reach.add_argument(
        "--no-ptrace",
        action="store_true",
        help="only read /proc, even where that leaves a native stack incomplete",
    )
    reach.add_argument(
        "--intrusive",
        action="store_true",
        help="also use tools that signal the target or call into it, such as cuda-gdb",
    )
    parser.add_argument("--stacks", action="store_true", help="print the threads' stacks too")
    add_output_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    result = attach(arguments.pid, ptrace=not arguments.no_ptrace, intrusive=arguments.intrusive)
    prose = prose_stream(arguments.json)
    try:
        print_result(result, prose, stacks=arguments.stacks)
    finally:
        folder = emit(new_run("attach", [result]), arguments)
    if folder:
        print(f"Saved in {folder}", file=prose)
    return int(result.outcome == "hang")
