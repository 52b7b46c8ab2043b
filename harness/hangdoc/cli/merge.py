"""`hangdoc merge`: one diagnosis from the runs that a job's ranks or hosts saved."""

import argparse
import gc
import sys
from pathlib import Path

from hangdoc.cli.common import add_output_arguments, show_and_emit
from hangdoc.cluster.merging import Merger
from hangdoc.errors import HangdocError
from hangdoc.report.terminal import print_lines
from hangdoc.report.text import Line
from hangdoc.store import new_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        type=Path,
        help="a run's folder, a file written by --json, or a folder of either",
    )
    parser.add_argument("--stacks", action="store_true", help="print the threads' stacks too")
    add_output_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    # Nearly all that is made stays alive, so searching it for garbage only takes time.
    gc.set_threshold(2_000_000)
    merger = Merger()
    merger.add_paths(arguments.runs)
    print_lines((Line(f"hangdoc: {p.cause}", "warning") for p in merger.problems), sys.stderr)
    if not merger.has_snapshots:
        raise HangdocError(
            "none of these runs has a snapshot of a live process",
            "A rank saves one when `hangdoc exec --out DIR` finds a hang or spends its budget.",
        )
    show_and_emit(new_run("merge", [merger.result()]), arguments)
    return 0
