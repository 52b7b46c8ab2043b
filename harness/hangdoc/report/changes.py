"""A comparison with the baseline in words, for every format to build on."""

from collections import Counter
from collections.abc import Iterator

from hangdoc.gate import Change, Comparison
from hangdoc.report.safe import one_line
from hangdoc.report.text import Line, Role, result_lines

NOTHING_CHECKED = "nothing was checked: the run has a result for no entry of the baseline"

_NAMES_LISTED = 40
_EXPLAINED = 50


def conclusion(comparison: Comparison) -> str:
    counts = Counter(change.status for change in comparison.changes)
    plurals = {"regression": "regressions"}
    parts = [
        f"{n:,} {plurals.get(status, status) if n > 1 else status}" for status, n in counts.items()
    ]
    reasons = [", ".join(parts), "" if comparison.checked else NOTHING_CHECKED]
    return f"Gate {'passed' if comparison.passed else 'failed'}: {'; '.join(filter(None, reasons))}"


def noteworthy(comparison: Comparison) -> list[Change]:
    return [change for change in comparison.changes if change.sentence]


def headline(change: Change) -> str:
    return one_line(f"{change.status}: {change.key}: {change.sentence}")


def evidence(change: Change) -> list[Line]:
    """The result behind a regression."""
    shown = change.result if change.status == "regression" else None
    return list(result_lines(shown)) if shown else []


def change_lines(comparison: Comparison, *, explain: bool = True) -> Iterator[Line]:
    """Every change; the cases that share one reason for being new or unchecked stand together."""
    alike: dict[tuple[str, str], list[Change]] = {}
    for number, change in enumerate(noteworthy(comparison)):
        if change.status in ("new", "not checked"):
            alike.setdefault((change.status, change.sentence), []).append(change)
            continue
        role: Role = "bad" if change.fails else "good" if change.status == "fixed" else "plain"
        yield Line(headline(change), role)
        if explain and number < _EXPLAINED and (lines := evidence(change)):
            yield from (Line(f"    {line.text}", line.role) for line in lines)
        else:
            yield from _caveat(change)
    for (status, sentence), changes in alike.items():
        reason, *advice = sentence.split("\n")
        yield Line(f"{status}: {reason}", "warning")
        yield from (Line(f"  {line}", "quiet") for line in advice)
        for change in changes[:_NAMES_LISTED]:
            yield Line(f"    {one_line(str(change.key))}")
            yield from _caveat(change)
        if len(changes) > _NAMES_LISTED:
            yield Line(f"    and {len(changes) - _NAMES_LISTED:,} more")


def _caveat(change: Change) -> Iterator[Line]:
    if change.result and change.result.caveat:
        yield Line(f"      Caveat: {one_line(change.result.caveat)}", "warning")
