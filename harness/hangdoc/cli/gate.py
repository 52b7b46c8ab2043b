"""`hangdoc gate`: compare a run with a baseline, or accept it as the new one."""

import argparse
import math
import os
from pathlib import Path
from typing import TextIO

from hangdoc.cli.common import (
    BASELINE_HELP,
    add_report_arguments,
    default_baseline,
    find_run,
    prose_stream,
)
from hangdoc.gate import (
    Baseline,
    Comparison,
    compare,
    load_baseline,
    locked,
    save_baseline,
    updated,
)
from hangdoc.gate.compare import DEFAULT_SLOWER
from hangdoc.model import FORMAT, Run
from hangdoc.report.annotations import annotations
from hangdoc.report.changes import change_lines, conclusion
from hangdoc.report.junit import gate_xml
from hangdoc.report.markdown import gate_markdown
from hangdoc.report.terminal import print_lines
from hangdoc.report.text import Line, counted, status, title
from hangdoc.spelling import check_known
from hangdoc.store import load_run, write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        metavar="FILE",
        type=Path,
        help=f"default: {BASELINE_HELP}",
    )
    parser.add_argument(
        "--update",
        action="store_true",
        help="accept the run into the baseline, keeping the entries that did not run",
    )
    parser.add_argument(
        "--require",
        metavar="BACKEND",
        nargs="?",
        const="all",
        action="append",
        default=[],
        help="fail if a case of BACKEND (alone: of any) was not checked; may be repeated",
    )
    parser.add_argument(
        "--slower",
        metavar="FACTOR",
        type=_factor,
        default=DEFAULT_SLOWER,
        help="fail if a twin takes more than FACTOR times as long (default: %(default)g)",
    )
    add_report_arguments(parser)
    parser.add_argument(
        "--annotations",
        action=argparse.BooleanOptionalAction,
        help="print GitHub annotations (default: when GITHUB_ACTIONS is true)",
    )


def _factor(text: str) -> float:
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not factor >= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of 1 or more")
    return factor


def main(arguments: argparse.Namespace) -> int:
    arguments.baseline = arguments.baseline or default_baseline()
    path = find_run(arguments.run, arguments.out)
    run = load_run(path)
    prose = prose_stream(arguments.junit, arguments.markdown)
    if arguments.update:
        # The reports below then describe the run against the baseline as it now stands.
        baseline = _update(run, arguments, prose)
        if baseline is None:
            return 1
    else:
        baseline = load_baseline(arguments.baseline)
    comparison = _compare(baseline, run, arguments)
    if not arguments.update:
        heading = Line(f"Comparing {path} with {arguments.baseline}", "quiet")
        print_lines([heading, *change_lines(comparison), *_verdict(comparison)], prose)
    _write_reports(comparison, arguments, prose)
    return 0 if comparison.passed else 1


def _compare(baseline: Baseline, run: Run, arguments: argparse.Namespace) -> Comparison:
    known = {entry.backend or "" for entry in baseline.entries}
    known |= {result.backend or "" for result in run.results}
    wanted = {name.strip().lower() for names in arguments.require for name in names.split(",")}
    for name in sorted(wanted - known - {"all"}):
        check_known(
            name, sorted(filter(None, known)), "back end", "--require: in the run and the baseline "
        )
    return compare(
        baseline, run, slower=arguments.slower, require=known if "all" in wanted else wanted
    )


def _verdict(comparison: Comparison) -> list[Line]:
    lines = [Line(conclusion(comparison), "good" if comparison.passed else "bad")]
    if any(c.status in ("regression", "vanished", "fixed", "new") for c in comparison.changes):
        lines.append(Line("If these changes are intended, accept them with --update.", "quiet"))
    return lines


def _update(run: Run, arguments: argparse.Namespace, prose: TextIO) -> Baseline | None:
    """The new baseline, or None if the run is not fit to be one."""
    path = arguments.baseline
    with locked(path):
        old = load_baseline(path) if os.path.exists(path) else Baseline(FORMAT, [])
        comparison = _compare(old, run, arguments)
        if all(result.outcome == "skipped" for result in run.results):
            refusal = "nothing ran"
        elif any(change.status == "required" for change in comparison.changes):
            refusal = "a required back end did not run"
        elif any(r.as_expected is False and not r.backend for r in run.results):
            refusal = "a case could not be read, and its entries would be lost"
        else:
            refusal = ""
            new = updated(old, run)
            save_baseline(new, path)
    lines = list(change_lines(comparison, explain=False)) if old.entries or refusal else []
    if refusal:
        print_lines([*lines, Line(f"{path} was not updated: {refusal}.", "bad")], prose)
        return None
    lines += [
        Line(
            f"Accepted although it is not as expected: {title(result)}: {status(result)}", "warning"
        )
        for result in run.results
        if result.as_expected is False and result.outcome != "skipped"
    ]
    print_lines(
        [*lines, Line(f"Updated {path}: {counted(len(new.entries), 'case')}.", "good")], prose
    )
    return new


def _write_reports(comparison: Comparison, arguments: argparse.Namespace, prose: TextIO) -> None:
    on_github = os.environ.get("GITHUB_ACTIONS") == "true"
    if arguments.annotations or (on_github and arguments.annotations is None):
        workspace = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
        prose.buffer.write("".join(f"{a}\n" for a in annotations(comparison, workspace)).encode())
        prose.flush()
    if arguments.junit:
        write_output(arguments.junit, gate_xml(comparison))
    if arguments.markdown:
        write_output(arguments.markdown, gate_markdown(comparison).encode())
