"""Compares a process's counters at the start of a snapshot with those at its end."""

import time

from hangdoc.model import Thread
from hangdoc.target import procfs
from hangdoc.target.process import Target


def _io_bytes(pid: int) -> int:
    fields = procfs.parse_fields(procfs.read_bytes(f"/proc/{pid}/io"))
    return int(fields.get("rchar", 0)) + int(fields.get("wchar", 0))


def _ticks_used_s(pid: int, thread: Thread) -> float:
    """gVisor charges a whole tick to a poll that wakes with it, so there it must be seen to run."""
    stat = procfs.thread_stat(pid, thread.tid)
    if stat and (procfs.shows_system_calls() or thread.state == stat.state == "R"):
        return stat.cpu_s - thread.cpu_s
    return 0.0


class Movement:
    def __init__(self, target: Target) -> None:
        self._target, self._process = target, target.process
        pid = self._process.pid
        self._started = time.monotonic()
        self._io = _io_bytes(pid)
        self._before = {t.tid: procfs.schedule(pid, t.tid) for t in self._process.threads}

    def update(self) -> None:
        process = self._process
        window_ns = max(1.0, (time.monotonic() - self._started) * 1e9)
        for thread in process.threads:
            before, after = self._before[thread.tid], procfs.schedule(process.pid, thread.tid)
            if before is None or after is None or not after.slices:
                # Without the scheduler's counters, or without the thread, stillness is unproven.
                used_ns = _ticks_used_s(process.pid, thread) * 1e9
                thread.moved = thread.state not in "ZX"
                thread.cpu_share = thread.runnable_share = round(used_ns / window_ns, 3)
                continue
            running_ns = after.running_ns - before.running_ns
            waiting_ns = after.waiting_ns - before.waiting_ns
            thread.moved |= after != before or thread.state == "R"
            thread.wakeups = after.slices - before.slices
            thread.cpu_share = round(running_ns / window_ns, 3)
            thread.runnable_share = round(min(1.0, (running_ns + waiting_ns) / window_ns), 3)
        process.io_bytes = max(0, _io_bytes(process.pid) - self._io)
        if stat := procfs.stat(process.pid):
            process.rss_growth_bytes = stat.rss_bytes - process.rss_bytes

    def confirm_waits(self) -> None:
        """A thread that was woken but has not yet had a core shows only in its system call."""
        process = self._process
        for thread in process.threads:
            if thread.state not in "ZX":
                first = self._target.blocked.get(thread.tid)
                unchanged = procfs.syscall(process.pid, thread.tid) == first
                thread.same_wait = thread.moved and unchanged and first is not None
                thread.moved |= not unchanged
            # A stop signal takes effect only once the thread has a core.
            stat = procfs.thread_stat(process.pid, thread.tid) if thread.state in "RD" else None
            if stat and stat.state == "T":
                thread.state = stat.state
        process.new_threads = bool(set(procfs.thread_ids(process.pid)) - self._before.keys())
