"""Decides which trials a run has, and runs several at a time."""

import queue
import threading
from collections.abc import Callable, Collection, Iterable, Iterator

from hangdoc.catalog.case import Case
from hangdoc.catalog.program import resolve
from hangdoc.catalog.trial import Trial, run_trial
from hangdoc.errors import HangdocError
from hangdoc.model import Result


def plan(
    cases: Iterable[Case], backends: Collection[str], required: Collection[str], repeat: int
) -> list[Trial]:
    """Each form of each case on `backends`, or on all of its own if that is empty."""
    return [
        Trial(case, backend, variant, attempt, backend in required)
        for case in cases
        for backend, recipe in case.recipes.items()
        if not backends or backend in backends
        for variant in recipe.commands
        for attempt in range(1, (repeat if repeat > 1 and _can_run(case, backend) else 1) + 1)
    ]


def _can_run(case: Case, backend: str) -> bool:
    try:
        resolve(case, backend, "bug")
    except HangdocError:
        return False
    return True


def run_trials(
    trials: list[Trial], jobs: int, on_start: Callable[[Trial], None]
) -> Iterator[tuple[Trial, Result]]:
    """Yield each result as it comes. The caller's thread does all the calling and yielding."""
    ended: queue.SimpleQueue[tuple[Trial, Result | BaseException]] = queue.SimpleQueue()

    def work(trial: Trial) -> None:
        try:
            ended.put((trial, run_trial(trial)))
        except BaseException as fault:
            ended.put((trial, fault))

    waiting = iter(trials)

    def start_next() -> None:
        if trial := next(waiting, None):
            on_start(trial)
            # Ctrl-C need not wait for a daemon, and a watched tree ends when hangdoc does.
            threading.Thread(target=work, args=(trial,), daemon=True).start()

    for _ in range(min(jobs, len(trials))):
        start_next()
    for _ in trials:
        trial, result = ended.get()
        if isinstance(result, BaseException):
            raise result
        yield trial, result
        start_next()
