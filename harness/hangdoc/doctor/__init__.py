"""Checks this machine. Each module of `checks` has one function, `check`, that yields findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from hangdoc.discovery import modules_of
from hangdoc.errors import HangdocError

# "missing": an optional ability is absent. "broken": diagnoses in general will suffer.
State = Literal["ok", "missing", "broken"]


@dataclass(frozen=True)
class Finding:
    state: State
    subject: str
    detail: str
    fix: str = ""


def examine() -> Iterator[Finding]:
    """A check that fails is itself a finding, and the others go on."""
    for module in modules_of("hangdoc.doctor.checks"):
        subject = module.__name__.rpartition(".")[2]
        try:
            yield from module.check()
        except HangdocError as error:
            yield Finding("broken", subject, error.cause, error.next_step)
        except Exception as error:
            yield Finding("broken", subject, f"the check failed: {error!r}")
