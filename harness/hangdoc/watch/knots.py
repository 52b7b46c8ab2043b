"""Decides when a running tree deserves a probe, and probes it.

A knot can form only when a thread goes to sleep with no deadline, or when one exits. So a probe
follows such an event, and a token bucket bounds the CPU that a healthy program can make us spend.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from hangdoc.capture import procfs
from hangdoc.capture.memory import Memory
from hangdoc.capture.syscalls import decode
from hangdoc.capture.target import Target
from hangdoc.model import Diagnosis, Process, Syscall
from hangdoc.watch.examine import Finding
from hangdoc.watch.sweep import Sweep, ThreadId

_CORE_SHARE = 0.003
_BUCKET_S = 0.3
# The credit that a probe needs. Less urgent probes leave a reserve for more urgent ones.
_IF_ALL_STAND_STILL = -0.3
_IF_MAIN_WAITS = 0.0
_IF_MAIN_RUNS = 0.2
_RECHECK_S = 10.0
_SECOND_LOOKS = 2
_REFUTATIONS = 2  # a full snapshot may disturb a program that the probe keeps misjudging

_CHILD_WAITS = {"wait4", "waitid", "sigsuspend"}
# Decoding a call's name and whether it has a deadline needs none of the process's memory.
_UNREAD = Target(Process(0, 0, ""), Memory(lambda address, size: b""), [])


class KnotFinder:
    """`examine` takes a snapshot of the given depth and diagnoses it."""

    def __init__(
        self,
        root_pid: int,
        examine: Callable[[Literal["probe", "full"]], Finding],
        on_side_knot: Callable[[Diagnosis], None] | None,
    ) -> None:
        self.side_knots: dict[str, Diagnosis] = {}  # by signature
        self._main = (root_pid, root_pid)
        self._examine = examine
        self._on_side_knot = on_side_knot
        self._awake: set[ThreadId] = set()
        self._sleepers: dict[ThreadId, str] = {}  # with no deadline, and in which system call
        self._nappers: set[ThreadId] = set()  # with a deadline
        self._changed = False
        self._second_looks = 0
        self._refuted: Counter[str] = Counter()
        self._credit_s = _BUCKET_S
        self._credited_at = self._probed_at = time.monotonic()

    def check(self, sweep: Sweep) -> Finding | None:
        """After each sweep: a proven knot that holds the main thread, with a full snapshot."""
        self._follow(sweep)
        if not self._is_worth_a_probe(sweep):
            return None
        knot = self._probe()
        if knot.confidence != "proven":
            return None
        if not knot.holds_main_thread:
            self._report_aside(knot)
        elif self._refuted[knot.signature] < _REFUTATIONS:
            finding = self._examine("full")
            if finding.diagnosis.confidence == "proven" and finding.diagnosis.holds_main_thread:
                self._credit_s, self._changed = _BUCKET_S, True
                return finding
            self._refuted[knot.signature] += 1
        return None

    def _follow(self, sweep: Sweep) -> None:
        stirred = sweep.moved | sweep.gone
        self._nappers -= stirred
        for thread in stirred & self._sleepers.keys():
            del self._sleepers[thread]
        for thread in self._awake - stirred:
            if (wait := _read_wait(thread)) and wait.timed:
                self._nappers.add(thread)
            elif wait:
                self._sleepers[thread] = wait.name
                self._changed = True
        self._changed |= bool(sweep.gone)
        self._awake = sweep.moved

    def _is_worth_a_probe(self, sweep: Sweep) -> bool:
        now = time.monotonic()
        self._credit_s = min(self._credit_s + (now - self._credited_at) * _CORE_SHARE, _BUCKET_S)
        self._credited_at = now
        # Waits for children alone form no knot: a shell script is not worth a probe.
        if _CHILD_WAITS.issuperset(self._sleepers.values()):
            return False
        if not (self._changed or self._second_looks):
            # A thread that runs on can also complete a knot, as by closing a pipe.
            rested = self._credit_s == _BUCKET_S and now - self._probed_at > _RECHECK_S
            return rested and self._main in self._sleepers
        if self._credit_s > _IF_MAIN_RUNS:
            return True
        if self._main not in self._sleepers and not _may_await_gil(self._main):
            return False
        if self._credit_s > _IF_MAIN_WAITS:
            return True
        affordable = self._credit_s > _IF_ALL_STAND_STILL
        return affordable and not self._nappers and all(map(_may_await_gil, sweep.moved))

    def _probe(self) -> Diagnosis:
        wall, cpu = time.monotonic(), time.process_time()
        diagnosis = self._examine("probe").diagnosis
        self._probed_at = time.monotonic()
        # The caller's other threads add to the process's CPU time, but not to the wall time.
        self._credit_s -= min(self._probed_at - wall, time.process_time() - cpu)
        # A cycle may miss its proof only because its last thread had not yet settled.
        unsettled = diagnosis.confidence != "proven" and any(e.in_cycle for e in diagnosis.edges)
        looks_left = _SECOND_LOOKS if self._changed else max(self._second_looks - 1, 0)
        self._second_looks = looks_left if unsettled else 0
        self._changed = False
        return diagnosis

    def _report_aside(self, knot: Diagnosis) -> None:
        if knot.signature not in self.side_knots:
            self.side_knots[knot.signature] = knot
            if self._on_side_knot:
                self._on_side_knot(knot)


def _read_wait(thread: ThreadId) -> Syscall | None:
    pid, tid = thread
    return _decode_wait(procfs.read_bytes(f"/proc/{pid}/task/{tid}/syscall"))


@lru_cache(maxsize=4096)
def _decode_wait(text: bytes) -> Syscall | None:
    """A thread mostly goes back to the very same wait."""
    raw = procfs.parse_syscall(text)
    return decode(raw, _UNREAD) if raw else None


def _may_await_gil(thread: ThreadId) -> bool:
    """A thread that wants the GIL wakes every few milliseconds, though it gets nowhere."""
    wait = _read_wait(thread)
    return wait is not None and wait.name == "futex"
