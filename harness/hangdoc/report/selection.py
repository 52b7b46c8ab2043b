"""Chooses what a bounded report shows first, and what it shows once."""

from collections.abc import Iterable

from hangdoc.model import Result
from hangdoc.report.text import is_finding


def distinct(results: Iterable[Result]) -> list[list[Result]]:
    """The attempts of one case that ended in the same way, together."""
    alike: dict[object, list[Result]] = {}
    for result in results:
        verdicts = [
            (d.kind, d.signature) if d else None for d in (result.diagnosis, *result.side_knots)
        ]
        way = (
            result.name,
            result.backend,
            result.variant,
            result.outcome,
            result.as_expected,
            *verdicts,
        )
        alike.setdefault(way, []).append(result)
    return list(alike.values())


def urgency(result: Result) -> tuple[bool, bool]:
    """Sorts findings first, then whatever else has a diagnosis."""
    return not is_finding(result), not (result.diagnosis or result.side_knots)
