"""The table of cases by back end that the page opens on."""

from dataclasses import dataclass, field

from hangdoc.gate import Comparison, key_of
from hangdoc.model import Result, Run
from hangdoc.report.html.sections import Sections
from hangdoc.report.selection import distinct
from hangdoc.report.text import is_finding

_MOST_ROWS = 300
_MOST_BACKENDS = 24
_MOST_MARKS = 8


@dataclass
class Mark:
    """One way in which one form of a case ended."""

    variant: str
    label: str
    tone: str  # good, bad or quiet
    times: int = 1
    change: str = ""
    note: str = ""
    anchor: str = ""


@dataclass
class Row:
    name: str
    cells: dict[str, list[Mark]] = field(default_factory=dict)
    caveats: dict[str, None] = field(default_factory=dict)

    def add(self, backend: str, mark: Mark) -> None:
        marks = self.cells.setdefault(backend, [])
        if len(marks) < _MOST_MARKS and mark not in marks:
            marks.append(mark)

    def urgency(self) -> tuple[bool, bool]:
        marks = [mark for marks in self.cells.values() for mark in marks]
        return not any(m.tone == "bad" for m in marks), not any(m.anchor or m.change for m in marks)


@dataclass
class Matrix:
    backends: list[str]
    rows: list[Row]
    left_out: int  # cases with no row, or with a back end that has no column


def build_matrix(run: Run, comparison: Comparison | None, sections: Sections) -> Matrix:
    anchors = {id(section.attempts[0]): section.anchor for section in sections.shown}
    changes = {change.key: change for change in (comparison.changes if comparison else [])}
    rows: dict[str, Row] = {}
    for alike in sorted(distinct(run.results), key=lambda alike: alike[0].variant == "fixed"):
        result, key = alike[0], key_of(alike[0])
        mark = _mark(result, len(alike), anchors.get(id(result), ""))
        if (change := changes.get(key)) and change.status not in ("unchanged", "not checked"):
            mark.change, mark.tone = change.status, "bad" if change.fails else mark.tone
        row = rows.setdefault(key.name, Row(key.name))
        row.add(key.backend, mark)
        if result.caveat:
            row.caveats[result.caveat] = None
    for key, change in changes.items():
        if change.status == "vanished":
            rows.setdefault(key.name, Row(key.name)).add(
                key.backend, Mark(key.variant, "vanished", "bad")
            )
    shown = sorted(rows.values(), key=Row.urgency)[:_MOST_ROWS]
    used = [backend for row in shown for backend in row.cells]
    backends = sorted(dict.fromkeys(used), key=lambda name: -used.count(name))[:_MOST_BACKENDS]
    whole = sum(row.cells.keys() <= set(backends) for row in shown)
    return Matrix(backends, shown, len(rows) - whole)


def _mark(result: Result, times: int, anchor: str) -> Mark:
    tone = "bad" if is_finding(result) else "quiet" if result.outcome == "skipped" else "good"
    label = result.diagnosis.kind if result.diagnosis else result.outcome
    variant = "" if result.outcome == "skipped" else result.variant or ""
    return Mark(variant, label, tone, times, note=result.reason or "", anchor=anchor)
