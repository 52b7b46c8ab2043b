"""Compares a result with what its case.toml expects."""

import re

from hangdoc.model import Result


def is_as_expected(result: Result) -> bool | None:
    """A result with no expectation, such as one that was never run, keeps the answer it has."""
    expected, diagnosis = result.expected, result.diagnosis
    if expected is None:
        return result.as_expected
    if result.outcome != expected.outcome:
        return False
    if diagnosis is None:
        return not (expected.kind or expected.culprits)
    # `name` also matches `Class.name`, `space::name(int)` and a compiler's `name.part.0`.
    named = (
        re.search(rf"(?:^|[.: ]){re.escape(name)}(?:$|[.(<])", frame.function or "")
        for name in expected.culprits
        for frame in diagnosis.culprits
    )
    return expected.kind in (None, diagnosis.kind) and (not expected.culprits or any(named))
