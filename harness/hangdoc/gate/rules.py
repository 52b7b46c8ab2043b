"""What counts as a regression of one case, and what as a fix."""

from collections.abc import Iterator
from typing import NamedTuple

from hangdoc.gate.baseline import Entry
from hangdoc.gate.chance import rose_beyond_chance
from hangdoc.gate.observe import diagnoses_of, entry_for, twin_seconds
from hangdoc.model import Result

_BAD_OUTCOMES = {"hang": "hang", "crash": "crash", "failed": "failure"}


class Fault(NamedTuple):
    sentence: str
    witness: Result  # the attempt that shows it


def regressions(old: Entry | None, attempts: list[Result], slower: float) -> list[Fault]:
    faults = list(_worse_outcomes(old, attempts)) or list(_other_diagnoses(old, attempts))
    seconds = twin_seconds(attempts)
    if old and old.seconds and seconds and seconds > slower * old.seconds:
        sentence = (
            f"the twin took {seconds:.1f} s, more than {slower:g} times "
            f"the baseline's {old.seconds:g} s"
        )
        faults.append(Fault(sentence, attempts[0]))
    return faults


def _worse_outcomes(old: Entry | None, attempts: list[Result]) -> Iterator[Fault]:
    for outcome, noun in _BAD_OUTCOMES.items():
        bad = [result for result in attempts if result.outcome == outcome]
        if not bad:
            continue
        before = getattr(old.outcomes, outcome) if old else 0
        rate = f"{len(bad)} of {len(attempts)}"
        if not old or not before:
            kind = bad[0].diagnosis.kind if bad[0].diagnosis else outcome
            sentence = f"a new {noun}" + (f" ({kind})" if kind != outcome else "")
            sentence += f" in {rate} attempts" if len(attempts) > 1 else ""
            yield Fault(sentence + ("" if old else "; it is not in the baseline"), bad[0])
        elif rose_beyond_chance(before, old.outcomes.attempts, len(bad), len(attempts)):
            was = f"{before} of {old.outcomes.attempts}"
            yield Fault(f"the {noun} rate rose from {was} to {rate}", bad[0])


def _other_diagnoses(old: Entry | None, attempts: list[Result]) -> Iterator[Fault]:
    kinds, signatures = (old.kinds, old.signatures) if old else ([], [])
    reported = set()
    unexplained = all(result.outcome != "ok" and not diagnoses_of(result) for result in attempts)
    if old and kinds and unexplained and _always_alike(old):
        yield Fault(f"the kind changed from {' or '.join(kinds)} to none", attempts[0])
    for result in attempts:
        for found in diagnoses_of(result):
            if found.kind not in kinds and found is not result.diagnosis:
                sentence = f"a new hang among side threads ({found.kind})"
            elif found.kind not in kinds:
                sentence = f"the kind changed from {' or '.join(kinds) or 'none'} to {found.kind}"
            elif signatures and found.signature not in signatures:
                was = " or ".join(signatures)
                sentence = f"the signature changed from {was} to {found.signature}"
            else:
                continue
            if sentence not in reported:
                reported.add(sentence)
                yield Fault(sentence, result)


def _always_alike(entry: Entry) -> bool:
    return any(getattr(entry.outcomes, bad) == entry.outcomes.attempts for bad in _BAD_OUTCOMES)


def recovery(old: Entry, attempts: list[Result]) -> tuple[bool, str]:
    """For a case with no regression: whether it is fixed, and a sentence if it looks so."""
    now = entry_for(attempts)
    before, tries = old.outcomes, len(attempts)
    gone = [noun for outcome, noun in _BAD_OUTCOMES.items() if getattr(before, outcome)]
    if now.outcomes.ok < tries or now.kinds or not (gone or old.kinds):
        return False, ""
    what = " or ".join(gone) or "hang among side threads"
    if not gone or not before.ok or rose_beyond_chance(before.ok, before.attempts, tries, tries):
        return True, f"the {what} went away"
    return False, (
        f"no {what} in {tries} against {before.attempts - before.ok} of {before.attempts} "
        "before, which may be chance"
    )
