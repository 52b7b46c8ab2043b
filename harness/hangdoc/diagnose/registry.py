"""Finds the runtimes, ours and third parties', and asks them in order."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from hangdoc.discovery import modules_of
from hangdoc.model import Diagnosis
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Cause, Wait

ENTRY_POINT = "hangdoc.runtimes"


def _any_plugin_installed() -> bool:
    """Importing importlib.metadata takes longer than a whole diagnosis, so look first."""
    for folder in sys.path:
        for listing in Path(folder).glob("*-info/entry_points.txt"):
            try:
                if ENTRY_POINT.encode() in listing.read_bytes():
                    return True
            except OSError:
                continue
    return False


@cache
def _runtimes() -> tuple[list[Any], list[str]]:
    found: list[Any] = [*modules_of("hangdoc.runtimes")]
    failures = []
    if _any_plugin_installed():
        from importlib.metadata import entry_points

        for entry in entry_points(group=ENTRY_POINT):
            try:
                found.append(entry.load())
            except Exception as error:
                failures.append(f"The runtime {entry.name} could not be loaded: {error}")
    return sorted((r for r in found if hasattr(r, "ORDER")), key=lambda r: r.ORDER), failures


class Runtimes:
    """One that raises is noted and passed over, so that the others still give their answer."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        runtimes, failures = _runtimes()
        self._failures = list(failures)
        self._explainers = [r.explain for r in runtimes if hasattr(r, "explain")]
        self._finders = [r.hidden_cause for r in runtimes if hasattr(r, "hidden_cause")]
        self._amenders = [r.amend for r in runtimes if hasattr(r, "amend")]
        self._first_answer([r.prepare for r in runtimes if hasattr(r, "prepare")], scene)

    def _first_answer(self, rules: list[Any], *arguments: object) -> Any:
        for rule in rules:
            try:
                if (answer := rule(*arguments)) is not None:
                    return answer
            except Exception as error:
                failure = f"The rules in {rule.__module__} failed: {type(error).__name__}: {error}"
                self._failures += [] if failure in self._failures else [failure]
        return None

    def wait_of(self, actor: Actor) -> Wait | None:
        wait: Wait | None = self._first_answer(self._explainers, actor, self._scene)
        return wait

    def amend(self, diagnosis: Diagnosis) -> Diagnosis:
        self._first_answer(self._amenders, diagnosis, self._scene)
        diagnosis.notes += self._failures
        return diagnosis

    def hidden_cause(self) -> Cause | None:
        cause: Cause | None = self._first_answer(self._finders, self._scene)
        return cause
