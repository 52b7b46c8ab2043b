"""Tells which threads of a tree have run since the last look, for a microsecond or two each."""

import os
import resource
import time
from collections.abc import Callable

from hangdoc.target.procfs import read_bytes, thread_ids

ThreadId = tuple[int, int]  # process and thread

_RELIST_S = 1.0
# Without scheduler statistics, the context switch counts in `status` serve.
_COUNTERS = "schedstat" if os.path.exists("/proc/self/schedstat") else "status"


def newest_pid() -> int:
    """The id of the thread or process that this machine started last."""
    return int(read_bytes("/proc/loadavg").rpartition(b" ")[2] or 0)


def _cpu_ns(pid: int) -> int | None:
    """Of all its threads together, by the clock that clock_getcpuclockid() would name."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)
    except OSError:
        return None


class Sweep:
    def __init__(self, list_processes: Callable[[], set[int]]) -> None:
        self.pids: set[int] = set()
        self.moved: set[ThreadId] = set()  # new threads too
        self.gone: set[ThreadId] = set()
        self.started = 0  # how many threads are new
        self.looked_at = 0.0
        self._list_processes = list_processes
        self._counters: dict[ThreadId, bytes] = {}
        self._cpu_ns: dict[int, int | None] = {}
        self._open: dict[ThreadId, int] = {}
        # Open files make a look several times cheaper, but the caller needs its own.
        self._most_open = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8, 512)
        self._newest_pid = 0
        self._listed_at = 0.0

    @property
    def threads(self) -> set[ThreadId]:
        return set(self._counters)

    def look(self) -> None:
        before, threads = self._counters, self._threads()
        used, self._cpu_ns = self._cpu_ns, {pid: _cpu_ns(pid) for pid in self.pids}
        # One call tells that none of a process's threads has run.
        still = {pid for pid, ns in self._cpu_ns.items() if ns and ns == used.get(pid)}
        self._counters = {
            thread: counters
            for thread in threads
            if (counters := (thread[0] in still and before.get(thread)) or self._read(thread))
        }
        self.moved = {thread for thread, now in self._counters.items() if before.get(thread) != now}
        self.started = len(self.moved - before.keys())
        self.gone = before.keys() - self._counters.keys()
        for thread in self._open.keys() - self._counters.keys():
            os.close(self._open.pop(thread))
        self.looked_at = time.monotonic()

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def _threads(self) -> list[ThreadId]:
        """Listed afresh only when the machine has started some thread or process."""
        newest, now = newest_pid(), time.monotonic()
        if newest == self._newest_pid and now - self._listed_at < _RELIST_S:
            return list(self._counters)
        self._newest_pid, self._listed_at = newest, now
        self.pids = self._list_processes()
        return [(pid, tid) for pid in self.pids for tid in thread_ids(pid)]

    def _read(self, thread: ThreadId) -> bytes:
        try:
            if (fd := self._open.get(thread)) is None:
                path = f"/proc/{thread[0]}/task/{thread[1]}/{_COUNTERS}"
                if len(self._open) >= self._most_open:
                    return read_bytes(path)
                fd = self._open[thread] = os.open(path, os.O_RDONLY)
            return os.pread(fd, 4096, 0)
        except OSError:
            return b""
