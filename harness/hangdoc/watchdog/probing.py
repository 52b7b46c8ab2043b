"""Decides when a running tree deserves a probe.

A deadlock can form only when a thread goes to sleep with no deadline, starts to wait for the GIL,
or exits, so a probe follows such an event. A token bucket bounds the CPU that a healthy program
can make us spend. With the bucket empty, a probe comes only after a pause in such events, as there
is after a deadlock, and each such probe doubles the pause that the next one needs.
"""

import math
import time
from collections.abc import Callable
from functools import lru_cache

from hangdoc.model import Process, Syscall
from hangdoc.target import procfs
from hangdoc.target.memory import Memory
from hangdoc.target.process import Target
from hangdoc.target.syscalls import decode
from hangdoc.watchdog.examine import Examination
from hangdoc.watchdog.sweep import Sweep, ThreadId

_CORE_SHARE = 0.003
_BUCKET_S = 0.2
# By whether the main thread waits. Probes for side threads leave it a reserve.
_CREDIT_NEEDED_S = {True: 0.0, False: 0.15}
_FIRST_CALM_S = {True: 0.05, False: 0.25}
_BURST_OF_THREADS = 10  # a program that is starting its pool is not stuck yet
_RECHECK_S = 10.0
_RESTLESS_READ = 8  # a stuck GIL stops all Python threads, so a few tell as much as all
_SECOND_LOOKS = 2
_HURRIED_PAUSE_S = 0.015
_HURRY_COST_S, _HURRY_COST_PER_THREAD_S = 0.001, 0.00001

_CHILD_WAITS = {"wait4", "waitid", "sigsuspend"}
# Decoding a call's name and whether it has a deadline needs none of the process's memory.
_UNREAD = Target(Process(0, 0, ""), Memory(lambda address, size: b""), [])


class Probing:
    def __init__(self, root_pid: int) -> None:
        self._main = (root_pid, root_pid)
        self._awake: set[ThreadId] = set()
        self._sleepers: dict[ThreadId, str] = {}  # with no deadline, and in which system call
        self._restless: set[tuple[ThreadId, int]] = set()  # awake, yet seen at this futex
        self._stalled: set[ThreadId] = set()  # and twice in a row
        self._changed_at: float | None = None  # the last event that no probe has followed
        self._calm_needed_s = dict(_FIRST_CALM_S)
        self._second_looks = 0
        self._was_still = False  # no thread ran before the last sweep but one
        self._credit_s = _BUCKET_S
        self._credited_at = self._probed_at = time.monotonic()

    def start_afresh(self) -> None:
        self._credit_s, self._changed_at = _BUCKET_S, time.monotonic()

    def _follow(self, sweep: Sweep) -> None:
        stirred = sweep.moved | sweep.gone
        for thread in stirred & self._sleepers.keys():
            del self._sleepers[thread]
        waits = ((thread, _read_wait(thread)) for thread in self._awake - stirred)
        fell_asleep = {thread: wait.name for thread, wait in waits if wait and not wait.timed}
        self._sleepers |= fell_asleep
        stalled = self._find_stalled(self._awake & sweep.moved if self._sleepers else set())
        if fell_asleep or sweep.gone or stalled - self._stalled:
            self._changed_at = time.monotonic()
        self._was_still = not self._awake
        self._awake, self._stalled = sweep.moved, stalled

    def _find_stalled(self, threads: set[ThreadId]) -> set[ThreadId]:
        """A thread that wants the GIL never goes quiet, but is found at one futex each time."""
        chosen = sorted(threads, key=lambda thread: (thread != self._main, thread))
        waits = ((thread, _read_wait(thread)) for thread in chosen[:_RESTLESS_READ])
        before = self._restless
        self._restless = {(thread, w.args[0]) for thread, w in waits if w and w.name == "futex"}
        return {thread for thread, _ in self._restless & before}

    def is_due(self, sweep: Sweep) -> bool:
        self._follow(sweep)
        now = time.monotonic()
        self._credit_s = min(self._credit_s + (now - self._credited_at) * _CORE_SHARE, _BUCKET_S)
        self._credited_at = now
        # Waits for children alone form no deadlock: a shell script is not worth a probe.
        if _CHILD_WAITS.issuperset(self._sleepers.values()):
            return False
        main_waits = self._main in self._sleepers or self._main in self._stalled
        # A thread that runs on can also complete a deadlock, as by closing a pipe.
        if main_waits and self._credit_s == _BUCKET_S and now - self._probed_at > _RECHECK_S:
            return True
        if self._changed_at is None or sweep.started > _BURST_OF_THREADS:
            return False
        if self._credit_s > _CREDIT_NEEDED_S[main_waits]:
            self._calm_needed_s[main_waits] = _FIRST_CALM_S[main_waits]
            return True
        if now - self._changed_at < self._calm_needed_s[main_waits]:
            return False
        self._calm_needed_s[main_waits] *= 2
        return True

    def has_come_to_rest(self, sweep: Sweep) -> bool:
        """Whether every thread sleeps on a futex, with no deadline."""
        return self._sleepers.keys() == sweep.threads and {*self._sleepers.values()} == {"futex"}

    def longest_pause_s(self, sweep: Sweep) -> float:
        """Short where the main thread has just gone to sleep for good, unless it often does."""
        is_affordable = self._was_still or self._credit_s > _CREDIT_NEEDED_S[False]
        wait = _read_wait(self._main) if is_affordable and self._main in sweep.moved else None
        if wait is None or wait.timed or wait.name != "futex":
            return math.inf
        self._credit_s -= _HURRY_COST_S + _HURRY_COST_PER_THREAD_S * len(sweep.threads)
        return max(0.0, sweep.looked_at + _HURRIED_PAUSE_S - time.monotonic())

    def run(self, take_probe: Callable[[], Examination]) -> Examination:
        wall, cpu = time.monotonic(), time.process_time()
        probe = take_probe()
        diagnosis = probe.diagnosis
        self._probed_at = time.monotonic()
        # The caller's other threads add to the process's CPU time, but not to the wall time.
        self._credit_s -= min(self._probed_at - wall, time.process_time() - cpu)
        # A cycle may miss its proof only because its last thread had not yet settled.
        unsettled = diagnosis.confidence != "proven" and any(e.in_cycle for e in diagnosis.edges)
        self._second_looks = self._second_looks + 1 if unsettled else 0
        self._changed_at = self._probed_at if 0 < self._second_looks <= _SECOND_LOOKS else None
        return probe


def _read_wait(thread: ThreadId) -> Syscall | None:
    pid, tid = thread
    return _decode_wait(procfs.read_bytes(f"/proc/{pid}/task/{tid}/syscall"))


@lru_cache(maxsize=4096)
def _decode_wait(text: bytes) -> Syscall | None:
    """A thread mostly goes back to the very same wait."""
    raw = procfs.parse_syscall(text)
    return decode(raw, _UNREAD) if raw else None
