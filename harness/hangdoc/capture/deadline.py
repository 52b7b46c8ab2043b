"""Runs collectors so that one that fails or blocks never stops the others."""

import threading
import time
from collections.abc import Callable

from hangdoc.errors import HangdocError
from hangdoc.model import Problem

_LEAST_TURN_S = 0.2


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left_s(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end


class Guard:
    """Gives each collector a thread and a share of the time, and records what went wrong.

    A thread rather than a process, because under Yama only an ancestor may read the target. Its
    exit also ends any ptrace attachment that the collector could not undo.
    """

    def __init__(self, seconds: float, problems: list[Problem]) -> None:
        self.deadline = Deadline(seconds)
        self.problems = problems

    def run(self, name: str, collect: Callable[[Deadline], None], pid: int | None = None) -> bool:
        """Whether the collector finished. It should stop by itself at the deadline it is given."""
        if self.deadline.passed:
            self.problems.append(Problem(name, "the snapshot ran out of time first", pid))
            return False
        seconds = max(_LEAST_TURN_S, self.deadline.left_s / 2)
        failures: list[Problem] = []

        def attempt() -> None:
            try:
                collect(Deadline(0.8 * seconds))
            except HangdocError as error:
                failures.append(Problem(name, error.cause, pid, error.next_step))
            except Exception as error:
                failures.append(Problem(name, f"{type(error).__name__}: {error}", pid))

        worker = threading.Thread(target=attempt, name=f"hangdoc {name}", daemon=True)
        worker.start()
        worker.join(seconds)
        if worker.is_alive():
            self.problems.append(Problem(name, f"no answer within {seconds:.1f} s", pid))
            return False
        self.problems.extend(failures)
        return not failures
