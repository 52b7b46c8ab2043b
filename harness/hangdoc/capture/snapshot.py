"""Takes a snapshot of a process tree. What cannot disturb the tree is read first."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from hangdoc.capture import procfs
from hangdoc.capture.deadline import Deadline, Guard
from hangdoc.capture.examination import Examination
from hangdoc.capture.files import awaited_files, find_outsiders
from hangdoc.capture.options import CaptureOptions
from hangdoc.capture.processes import open_target, outline
from hangdoc.capture.sockets import SocketTable
from hangdoc.capture.sources import save_sources
from hangdoc.capture.symbols import FrameCache
from hangdoc.discovery import modules_of
from hangdoc.errors import HangdocError
from hangdoc.model import Process, Snapshot

_STILLNESS_S = 0.05
_SAMPLES = 8
_EXTRA_S = 10.0
# Starting py-spy for each of hundreds of processes would cost more than all the rest.
_MAX_DUMPED_PROCESSES = 8
_MAX_SEARCHED_FOR_ERRORS = 4


def _tree(root_pid: int, adopter: int | None) -> list[Process]:
    children = procfs.children_by_parent()
    family = [root_pid, *procfs.take_descendants(root_pid, children)]
    adopted = procfs.take_descendants(adopter, children) if adopter else []
    orphans = [pid for pid in adopted if pid != root_pid]
    # `attach` may be pointed at the shell that runs it.
    found = [
        process for pid in family + orphans if pid != os.getpid() and (process := outline(pid))
    ]
    for process in found:
        process.adopted = process.pid in orphans
    if not found:
        raise HangdocError(f"there is no process {root_pid}", "`ps -ef` lists the running ones.")
    return found


class Capture:
    """One snapshot in the making. The collectors in `extras` are given this."""

    def __init__(self, snapshot: Snapshot, options: CaptureOptions) -> None:
        self.snapshot, self.options = snapshot, options
        self.examinations: list[Examination] = []
        self._guard = Guard(options.deadline_s, snapshot.problems)
        self._names: FrameCache = {}
        self._failed: set[tuple[str, int]] = set()

    def _each(
        self,
        name: str,
        step: Callable[[Examination, Deadline], None],
        chosen: list[Examination] | None = None,
    ) -> None:
        """A step that failed for a process is not tried again: it may still be running."""
        for one in self.examinations if chosen is None else chosen:
            key = (name, one.process.pid)
            if key not in self._failed and not self._guard.run(name, partial(step, one), key[1]):
                self._failed.add(key)

    def _open(self, process: Process, cleanup: ExitStack, _deadline: Deadline) -> None:
        if target := open_target(process, cleanup, self.snapshot.problems):
            self.examinations.append(Examination(target, self.options, self.snapshot.problems))

    def observe(self, cleanup: ExitStack) -> None:
        started = time.monotonic()
        for process in self.snapshot.processes:
            self._guard.run("process", partial(self._open, process, cleanup), process.pid)
        self._each("waits", Examination.read_waits)
        settled = time.monotonic() + _STILLNESS_S
        self._each("files", Examination.read_files)
        sockets = SocketTable()
        self._each("sockets", lambda one, _: one.read_sockets(sockets))
        self._each("python", Examination.find_python)
        if self.options.depth == "full":
            self._start_dumpers(cleanup)
        self._each("python", Examination.read_python, self._pythons())
        self._search_objects()
        self._guard.run("outsiders", self._find_outsiders)
        time.sleep(max(0.0, settled - time.monotonic()))
        self._each("movement", Examination.measure)
        if self.options.depth == "full" and not self.options.registers:
            self._sample()
        self.snapshot.window_s = round(time.monotonic() - started, 3)

    def observe_memory(self) -> None:
        """All of `observe` that needs no live process."""
        self._each("waits", Examination.read_waits)
        self._each("python", Examination.find_python)
        self._each("python", Examination.read_python)
        self._search_objects()
        self._each("movement", Examination.measure)

    def _pythons(self) -> list[Examination]:
        return [one for one in self.examinations if one.process.python]

    def _start_dumpers(self, cleanup: ExitStack) -> None:
        for one in self._pythons()[:_MAX_DUMPED_PROCESSES]:
            if one.dumper:
                cleanup.callback(one.dumper.close)
                one.dumper.start()

    def _search_objects(self) -> None:
        probe = self.options.depth == "probe"
        threads = [thread for process in self.snapshot.processes for thread in process.threads]
        held = {
            hold.shared_id for thread in threads if thread.python for hold in thread.python.holds
        }
        unheld = any(
            thread.futex.shared_id not in held and thread.python.awaits.primitive == "process-lock"
            for thread in threads
            if thread.futex and thread.python and thread.python.awaits
        )

        def search(one: Examination, deadline: Deadline) -> None:
            if one.python:
                searches, for_errors = (
                    one.python.searches(),
                    one in pythons[:_MAX_SEARCHED_FOR_ERRORS],
                )
                if not probe:
                    searches.search_heap(Deadline(deadline.left_s / 2), for_errors, unheld)
                searches.search_reach(deadline, locks_only=probe)

        pythons = [one for one in self.examinations if one.python]
        self._each("python objects", search, pythons)

    def _find_outsiders(self, deadline: Deadline) -> None:
        processes = self.snapshot.processes
        awaited = [file for process in processes for file in awaited_files(process)]
        if self.options.depth == "probe":
            # The search is slow, and a wait with no other end in the tree is part of no knot.
            ends = {(file.id, file.writable) for process in processes for file in process.files}
            awaited = [f for f in awaited if f.type == "file" or (f.id, not f.writable) in ends]
        paths = {
            file.peer_id or file.path for file in awaited if file.id and file.type != "terminal"
        }
        for thread in (thread for process in processes for thread in process.threads):
            if (
                thread.python
                and thread.python.awaits
                and thread.python.awaits.primitive == "lock-file"
            ):
                paths.add(thread.python.awaits.name or "")
        self.snapshot.outsiders = find_outsiders(paths, (p.pid for p in processes), deadline)

    def _sample(self) -> None:
        moving = [one for one in self.examinations if one.movers()]
        started = time.monotonic()
        for count in range(1, _SAMPLES + 1) if moving else ():
            self._each("samples", lambda one, _: one.sample(self._names), moving)
            due = started + self.options.sample_s * count / _SAMPLES
            time.sleep(max(0.0, due - time.monotonic()))
            if count >= 3 and time.monotonic() - started > 3 * self.options.sample_s:
                break
        if moving:
            self._each("movement", Examination.measure)

    def take_stacks(self) -> None:
        if self.snapshot.depth == "full":
            pythons = self._pythons()
            unread = [one for one in pythons[_MAX_DUMPED_PROCESSES:] if one.python is None]
            self._each(
                "python stacks", Examination.dump_python, pythons[:_MAX_DUMPED_PROCESSES] + unread
            )
        if self.options.depth != "probe":
            free = [
                one for one in self.examinations if ("samples", one.process.pid) not in self._failed
            ]
            self._each(
                "native stacks", lambda one, deadline: one.unwind(deadline, self._names), free
            )
        for one in self.examinations:
            one.assemble_stacks()
        if self.snapshot.depth == "full":
            for module in modules_of("hangdoc.capture.extras"):
                if not hasattr(module, "collect"):
                    continue
                guard = Guard(2 * getattr(module, "SECONDS", _EXTRA_S), self.snapshot.problems)
                guard.run(module.__name__.rpartition(".")[2], partial(module.collect, self))
        self._guard = Guard(self.options.deadline_s, self.snapshot.problems)
        self._each("sources", lambda one, _: save_sources(one.target, self.snapshot.sources))


def take_snapshot(root_pid: int, options: CaptureOptions | None = None) -> Snapshot:
    options = options or CaptureOptions()
    snapshot = Snapshot(
        root_pid, _tree(root_pid, options.adopter), os.uname().nodename, options.depth
    )
    capture = Capture(snapshot, options)
    with ExitStack() as cleanup:
        capture.observe(cleanup)
        capture.take_stacks()
    return snapshot
