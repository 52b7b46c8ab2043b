"""Snapshots arranged for rules to query: every thread and task is an Actor."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from hangdoc.model import Frame, Node, Process, Snapshot, Thread
from hangdoc.model.python import Activity, Awaited, Task
from hangdoc.origin import library_part, user_frames

T = TypeVar("T")

_BUSY_ON_A_CORE, _BUSY_WAITING_FOR_ONE = 0.25, 0.6


@dataclass(eq=False)
class Family:
    """One process and its actors."""

    snapshot: Snapshot
    snapshot_index: int
    process: Process
    threads: list["Actor"]  # live ones only
    tasks: list["Actor"]

    @cached_property
    def _by_tid(self) -> dict[int, "Actor"]:
        return {actor.thread.tid: actor for actor in self.threads}

    @cached_property
    def _by_inner_tid(self) -> dict[int, "Actor"]:
        return {actor.thread.inner_tid or actor.thread.tid: actor for actor in self.threads}

    def thread(self, tid: int | None) -> "Actor | None":
        return self._by_tid.get(tid or 0)

    def thread_known_as(self, inner_tid: int) -> "Actor | None":
        """By the id that the process itself sees, which differs inside a PID namespace."""
        return self._by_inner_tid.get(inner_tid)

    @property
    def main(self) -> "Actor | None":
        return self.thread(self.process.pid) or next(iter(self.threads), None)

    @property
    def label(self) -> str:
        return f"{self.process.name} (pid {self.process.pid})"


@dataclass(eq=False)
class Actor:
    family: Family
    thread: Thread  # for a task, the thread that runs its event loop
    task: Task | None = None
    task_index: int | None = None
    label: str = ""

    @property
    def process(self) -> Process:
        return self.family.process

    @property
    def snapshot(self) -> Snapshot:
        return self.family.snapshot

    @property
    def activity(self) -> Activity | None:
        return self.task.activity if self.task else self.thread.python

    @property
    def awaits(self) -> Awaited | None:
        return self.activity.awaits if self.activity else None

    @cached_property
    def frames(self) -> list[Frame]:
        """Innermost first, without those that multiprocessing copied or ran to start a child."""
        frames = self.task.frames if self.task else self.thread.frames
        for index, frame in enumerate(frames if self.activity else ()):
            starts_child = (frame.function or "").endswith("_bootstrap")
            if starts_child and (frame.file or "").endswith("/multiprocessing/process.py"):
                return frames[: index + 1]
        return frames

    @cached_property
    def user_frames(self) -> list[Frame]:
        return user_frames(self.frames)

    @property
    def site(self) -> Frame | None:
        """Where the user's code stands, by preference a frame that has a name."""
        named = (frame for frame in self.user_frames if frame.function)
        return next(named, self.user_frames[0] if self.user_frames else None)

    @property
    def where(self) -> str:
        """` in f (file:line)`, ready to follow a verb, or nothing."""
        # A package's own thread has none of the user's frames, but its line still helps.
        packaged = (
            f for f in self.frames if f.language == "python" and "-packages/" in (f.file or "")
        )
        place = self.site or next(packaged, None)
        return f" in {place}" if place else ""

    @property
    def is_busy(self) -> bool:
        thread = self.thread
        return self.task is None and (
            thread.cpu_share >= _BUSY_ON_A_CORE or thread.runnable_share >= _BUSY_WAITING_FOR_ONE
        )

    @cached_property
    def library_top(self) -> list[Frame]:
        return library_part(self.frames)

    def inside(self, function: re.Pattern[str]) -> Frame | None:
        """The outermost frame of `library_top` whose function matches."""
        matching = (f for f in reversed(self.library_top) if function.search(f.function or ""))
        return next(matching, None)

    @cached_property
    def node(self) -> Node:
        family, tid = self.family, self.thread.tid
        suffix = "" if self.task_index is None else f":task{self.task_index}"
        node_id = f"{family.snapshot_index}:{family.process.pid}:{tid}{suffix}"
        return Node(
            node_id, self.label, family.process.pid, tid, family.snapshot_index, self.task_index
        )


def _family(snapshot: Snapshot, index: int, process: Process) -> Family:
    family = Family(snapshot, index, process, [], [])
    family.threads = [Actor(family, t) for t in process.threads if t.state not in ("Z", "X")]
    servers = {
        a.activity.serves: a.thread for a in family.threads if a.activity and a.activity.serves
    }
    for number, task in enumerate(process.python.tasks if process.python else ()):
        if thread := servers.get(task.activity.serves or 0):
            family.tasks.append(Actor(family, thread, task, number))
    return family


class Scene:
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.snapshots = snapshots
        self.families = [
            _family(snapshot, index, process)
            for index, snapshot in enumerate(snapshots)
            for process in snapshot.processes
        ]
        self.actors = [actor for f in self.families for actor in (*f.threads, *f.tasks)]
        self._by_pid = {(f.snapshot_index, f.process.pid): f for f in self.families}
        self._memo: dict[Hashable, Any] = {}
        for family in self.families:
            self._label(family)

    def _label(self, family: Family) -> None:
        def plain(actor: Actor) -> str:
            if actor.activity and actor.activity.name:
                return actor.activity.name
            if actor.thread.tid == family.process.pid:
                return "the main thread"
            named = actor.thread.name != family.process.name
            return actor.thread.name if named else f"thread {actor.thread.tid}"

        counts = Counter(plain(actor) for actor in family.threads)
        whole = family.label + (f" on {family.snapshot.host}" if len(self.snapshots) > 1 else "")
        for actor in (*family.threads, *family.tasks):
            actor.label = plain(actor)
            if counts[actor.label] > 1:
                actor.label += f" (thread {actor.thread.tid})"
            if len(self.families) > 1:
                alone = len(family.threads) == 1 and actor.task is None
                actor.label = whole if alone else f"{actor.label} of {whole}"

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes something once for all the actors that need it, keeping rules linear."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]

    def relative(self, family: Family, pid: int | None) -> Family | None:
        """The process `pid` of the same snapshot."""
        return self._by_pid.get((family.snapshot_index, pid or 0))

    def tree(self, family: Family) -> list[Family]:
        """Every process of the same snapshot."""

        def group() -> dict[int, list[Family]]:
            trees: dict[int, list[Family]] = {}
            for other in self.families:
                trees.setdefault(other.snapshot_index, []).append(other)
            return trees

        return self.once("trees", group)[family.snapshot_index]

    def everyone(self, family: Family) -> list[Actor]:
        """Every actor of the same snapshot."""
        return self.once(
            ("everyone", family.snapshot_index),
            lambda: [a for other in self.tree(family) for a in (*other.threads, *other.tasks)],
        )

    def children(self, family: Family) -> list[Family]:
        return [other for other in self.tree(family) if other.process.ppid == family.process.pid]

    @cached_property
    def mains(self) -> list[Actor]:
        """The main thread of each snapshot's command, or of what the command left behind."""
        found: dict[int, Actor] = {}
        for family in sorted(self.families, key=lambda f: f.process.pid != f.snapshot.root_pid):
            if family.main:
                found.setdefault(family.snapshot_index, family.main)
        return list(found.values())


def source_line(actor: Actor, frame: Frame, offset: int = 0) -> str:
    return actor.snapshot.sources.get(frame.file or "", {}).get((frame.line or 0) + offset, "")
