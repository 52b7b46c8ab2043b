"""Takes a snapshot of a process tree. What cannot disturb the tree is read first."""

import os
import time
from collections.abc import Callable
from functools import partial

from hangdoc.errors import HangdocError
from hangdoc.model import Process, Snapshot
from hangdoc.runtimes import Runtime, installed, load
from hangdoc.snapshot.examination import Examination
from hangdoc.snapshot.processes import open_target, outline
from hangdoc.target import procfs
from hangdoc.target.collector import Capture, Collector
from hangdoc.target.deadline import Deadline, Guard
from hangdoc.target.files import awaited_files, find_outsiders, waits_on_a_descriptor
from hangdoc.target.options import CaptureOptions
from hangdoc.target.sockets import SocketTable
from hangdoc.target.sources import save_sources
from hangdoc.target.symbols import FrameCache
from hangdoc.target.timers import ask_timers

_SAMPLES = 8


def _tree(root_pid: int, adopter: int | None) -> list[Process]:
    children = procfs.children_by_parent()
    own = [root_pid, *procfs.take_descendants(root_pid, children)]
    orphans = {*procfs.take_descendants(adopter, children)} - {root_pid} if adopter else set()
    # `attach` may be pointed at the shell that runs it.
    pids = (pid for pid in (*own, *sorted(orphans)) if pid != os.getpid())
    found = [process for pid in pids if (process := outline(pid))]
    for process in found:
        process.adopted = process.pid in orphans
    if not found:
        raise HangdocError(f"there is no process {root_pid}", "`ps -ef` lists the running ones.")
    return found


class Steps:
    """Runs hangdoc's own steps and the runtimes' collectors, each under a deadline."""

    def __init__(self, capture: Capture) -> None:
        self._capture, self._snapshot, self._options = capture, capture.snapshot, capture.options
        self.examinations: list[Examination] = []
        self.names: FrameCache = {}
        self._collectors: dict[str, Collector] = {}
        self._guard = Guard(self._options.deadline_s, self._snapshot.problems)
        self._is_thorough = self._snapshot.depth == "full" and not self._options.gentle
        self._failed: set[tuple[str, int]] = set()

    def _run(
        self, name: str, step: Callable[[Deadline], None], pid: int, only_detail: bool
    ) -> None:
        """A step that failed for a process is not tried again: it may still be running."""
        if (name, pid) not in self._failed and not self._guard.run(name, step, pid, only_detail):
            self._failed.add((name, pid))

    def _each(
        self, name: str, step: Callable[[Examination, Deadline], None], only_detail: bool = False
    ) -> None:
        for one in self.examinations:
            self._run(name, partial(step, one), one.process.pid, only_detail)

    def _collect(self, step: Callable[..., None], only_detail: bool = True) -> None:
        for name, collector in [*self._collectors.items()]:  # a late step may still add one
            own = getattr(collector, step.__name__)
            for target in collector.targets if own.__func__ is not step else ():
                label = name if step is Collector.observe else f"{name}: {step.__name__}"
                self._run(label, partial(own, target), target.process.pid, only_detail)

    def _add_collector(self, runtime: Runtime, _deadline: Deadline) -> None:
        targets = [one.target for one in self.examinations if runtime.is_present(one.process)]
        if targets and runtime.collector:
            sort: type[Collector] = load(runtime.collector)
            self._collectors[runtime.name] = sort(self._capture, targets)

    def _open(self, process: Process, _deadline: Deadline) -> None:
        if target := open_target(process, self._capture.cleanup, self._snapshot.problems):
            self.examinations.append(Examination(target, self._capture, self.names))

    def observe(self) -> None:
        started = time.monotonic()
        for process in self._snapshot.processes:
            self._guard.run("process", partial(self._open, process), process.pid)
        self.read_waits()
        settled = time.monotonic() + self._options.stillness_s
        if self._snapshot.depth == "full" or any(
            map(waits_on_a_descriptor, self._snapshot.processes)
        ):
            self._each("files", Examination.read_files)
            sockets = SocketTable()
            self._each("sockets", lambda one, deadline: one.read_sockets(sockets, deadline))
        self.observe_runtimes()
        self._guard.run("outsiders", self._find_outsiders)
        if self._snapshot.depth == "probe":
            self._each("native stacks", Examination.name_futex_callers, only_detail=True)
        time.sleep(max(0.0, settled - time.monotonic()))
        self.measure()
        if self._is_thorough and not self._options.registers:
            self._sample()
        self._snapshot.window_s = round(time.monotonic() - started, 3)

    def read_waits(self) -> None:
        self._each("waits", Examination.read_waits)

    def observe_runtimes(self) -> None:
        for runtime in installed().runtimes:
            if runtime.collector and (runtime.in_probes or self._snapshot.depth == "full"):
                self._guard.run(runtime.name, partial(self._add_collector, runtime))
        self._collect(Collector.observe, only_detail=False)
        self._collect(Collector.search)

    def measure(self) -> None:
        self._each("movement", Examination.measure)
        self._collect(Collector.settle, only_detail=False)

    def _find_outsiders(self, deadline: Deadline) -> None:
        processes = self._snapshot.processes
        awaited = [file for process in processes for file in awaited_files(process)]
        if self._snapshot.depth == "probe":
            # The search is slow, and a wait with no other end in the tree is part of no cycle.
            ends = {(file.id, file.writable) for process in processes for file in process.files}
            awaited = [f for f in awaited if f.type == "file" or (f.id, not f.writable) in ends]
        else:  # another connection to the same server may hold what this one waits for
            servers = {file.address for file in awaited if file.address and not file.listening}
            awaited += [f for process in processes for f in process.files if f.address in servers]
        paths = {
            file.peer_id or file.path for file in awaited if file.id and file.type != "terminal"
        }
        awaits = (t.python.awaits for process in processes for t in process.threads if t.python)
        paths.update(one.name or "" for one in awaits if one and one.primitive == "lock-file")
        # A library may keep its lock in a database file.
        pollers = (p for p in processes if any(t.python and t.python.wants_from for t in p.threads))
        paths.update(f.path for p in pollers for f in p.files if f.type == "file" and f.locks)
        self._snapshot.outsiders = find_outsiders(paths, (p.pid for p in processes), deadline)

    def _sample_once(self, one: Examination, deadline: Deadline) -> None:
        for collector in [*self._collectors.values()]:
            if one.target in collector.targets:
                collector.sample(one.target, one.movers())
        one.sample(deadline)

    def _sample(self) -> None:
        moving = [one for one in self.examinations if one.movers()]
        started = time.monotonic()
        for count in range(1, _SAMPLES + 1) if moving else ():
            for one in moving:
                self._run("samples", partial(self._sample_once, one), one.process.pid, True)
            due = started + self._options.sample_s * count / _SAMPLES
            time.sleep(max(0.0, due - time.monotonic()))
            if count >= 3 and time.monotonic() - started > 3 * self._options.sample_s:
                break
        if moving:
            self.measure()

    def take_stacks(self) -> None:
        problems = self._snapshot.problems
        for one in self.examinations if self._snapshot.depth != "probe" else ():
            if ("samples", one.process.pid) not in self._failed:
                self._run("native stacks", one.unwind, one.process.pid, only_detail=True)
        self._guard = Guard(self._options.deadline_s, problems)
        self._collect(Collector.add_frames)
        for thread in (thread for one in self.examinations for thread in one.process.threads):
            thread.samples = [sample for sample in thread.samples if sample]
        for name, collector in [*self._collectors.items()] if self._is_thorough else ():
            if type(collector).finish is not Collector.finish:
                Guard(2 * collector.finish_s, problems).run(name, collector.finish, None, True)
        self._guard = Guard(self._options.deadline_s, problems)
        self._each("sources", lambda one, _: save_sources(one.target, self._snapshot.sources), True)


def take_snapshot(root_pid: int, options: CaptureOptions | None = None) -> Snapshot:
    options = options or CaptureOptions()
    snapshot = Snapshot(
        root_pid, _tree(root_pid, options.adopter), os.uname().nodename, options.depth
    )
    capture = Capture(snapshot, options)
    with capture.cleanup:
        steps = Steps(capture)
        steps.observe()
        steps.take_stacks()
    if options.depth == "full" and options.intrusive and options.ptrace:
        ask_timers(snapshot, may_disturb=True)
    return snapshot
