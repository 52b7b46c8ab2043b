"""What `hangdoc run` prints: each result as it comes, above a live bar if there is a terminal."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hangdoc.catalog.trial import Trial
from hangdoc.model import Result, Run
from hangdoc.report.safe import one_line
from hangdoc.report.terminal import print_lines
from hangdoc.report.text import Line, is_finding, result_lines, skip_lines, status, tally, title

if TYPE_CHECKING:
    from rich.progress import Progress


class RunProgress:
    def __init__(self, total: int, file: TextIO) -> None:
        self._total, self._done, self._file = total, 0, file
        self._running: list[Trial] = []
        self._bar = _new_bar(total, file) if file.isatty() else None

    def started(self, trial: Trial) -> None:
        self._running.append(trial)
        self._draw()

    def ended(self, result: Result, trial: Trial | None = None) -> None:
        self._done += 1
        if trial:
            self._running.remove(trial)
        if result.outcome != "skipped":  # skips are summed up at the end, with each reason once
            self.stop()
            print_lines(self._lines(result), self._file)
        self._draw()

    def stop(self) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.live.stop()

    def sum_up(self, run: Run, folder: Path | None) -> None:
        lines = [Line(""), *skip_lines(run)]
        lines += [Line(title(r) + f": {status(r)}", "bad") for r in run.results if is_finding(r)]
        lines.append(tally(run))
        if folder:
            lines.append(Line(f"Saved in {folder}", "quiet"))
        print_lines(lines, self._file)

    def _lines(self, result: Result) -> list[Line]:
        heading, *explanation = result_lines(result)
        if result.attempt > 1 and not is_finding(result):
            explanation = [line for line in explanation if line.role == "warning"]
        count = f"[{self._done:{len(str(self._total))}}/{self._total}] "
        return [
            Line(count + heading.text.replace(" " * len(count), "", 1), heading.role),
            *explanation,
        ]

    def _draw(self) -> None:
        if self._bar:
            names = ", ".join(f"{t.case.name} [{t.backend}, {t.variant}]" for t in self._running)
            self._bar.update(
                self._bar.task_ids[0], completed=self._done, description=one_line(names)
            )
            self._bar.start()


def _new_bar(total: int, file: TextIO) -> Progress:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    bar = progress.Progress(
        progress.SpinnerColumn("line"),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
        console=Console(file=file),
        expand=True,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    return bar
