"""Prints reports: coloured on a terminal, plain and quick anywhere else."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import TextIO

from hangdoc.model import Result, Run
from hangdoc.report.safe import printable
from hangdoc.report.text import Line, Role, counted, is_finding, result_lines, title

_STYLES: dict[Role, str] = {
    "plain": "",
    "heading": "bold",
    "good": "bold green",
    "bad": "bold red",
    "warning": "yellow",
    "fix": "cyan",
    "quiet": "dim",
}
# GitHub's and Azure's runners obey a line of the log that looks like this.
_LOG_COMMAND = re.compile(r"(?m)^(\s*:)(?=:)|(##(?:vso)?)(?=\[)")


def print_result(result: Result, file: TextIO, stacks: bool = False) -> None:
    print_lines(result_lines(result, stacks=stacks), file)


def print_run(run: Run, file: TextIO, stacks: bool = False) -> None:
    lines: list[Line] = []
    for result in run.results:
        if result.backend == "pytest" and result.outcome == "ok" and not result.side_knots:
            continue  # a suite has thousands of them; the tally counts them
        if result.diagnosis and not result.backend:
            lines.append(Line(title(result), "heading"))
        lines += result_lines(result, stacks=stacks)
        if result.diagnosis:
            lines.append(Line(""))
    print_lines([*lines, tally(run)], file)


def tally(run: Run) -> Line:
    outcomes = Counter(result.outcome for result in run.results)
    text = counted(len(run.results), "result")
    if outcomes:
        text += ": " + ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    findings = sum(map(is_finding, run.results))
    if any(result.as_expected is not None for result in run.results):
        text += f"; {findings:,} not as expected" if findings else "; all that ran as expected"
    return Line(text + (" (a partial run)" if run.partial else ""), "bad" if findings else "good")


def print_lines(lines: Iterable[Line], file: TextIO) -> None:
    encoding = getattr(file, "encoding", None) or "utf-8"

    def harmless(text: str) -> str:
        text = _LOG_COMMAND.sub(r"\g<0>\\", printable(text))
        return text.encode(encoding, "backslashreplace").decode(encoding)

    if file.isatty() and not os.environ.get("NO_COLOR"):
        from rich.console import Console
        from rich.text import Text

        styled = Text("\n").join(Text(harmless(line.text), _STYLES[line.role]) for line in lines)
        Console(file=file).print(styled, soft_wrap=True)
    else:
        file.write("".join(harmless(line.text) + "\n" for line in lines))
    file.flush()
