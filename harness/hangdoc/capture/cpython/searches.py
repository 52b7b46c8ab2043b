"""The costly searches of a Python heap, each made only where a diagnosis could depend on it."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from hangdoc.capture.cpython.collector_lists import tracked_objects
from hangdoc.capture.cpython.exceptions import read_exception
from hangdoc.capture.cpython.frames import PyFrame
from hangdoc.capture.cpython.holds import shared_lock_held
from hangdoc.capture.cpython.interpreter import MainInterpreter
from hangdoc.capture.cpython.reach import ObjectGraph
from hangdoc.capture.cpython.syntax import Syntax
from hangdoc.capture.cpython.tasks import TASK, read_generator, read_task
from hangdoc.capture.deadline import Deadline
from hangdoc.model import Thread
from hangdoc.model.python import SHUTDOWN, Activity, Awaited, Backlog, Interpreter

_OBJECTS_SEARCHED, _OBJECTS_SEARCHED_FOR_TASKS = 150_000, 2_000_000
_MAX_RAISED, _MAX_TASKS = 16, 2000
_MAX_REACH_SEARCHES, _MAX_SEARCHES_OF_ONE_STACK = 256, 32
_OWNED = ("rlock", "import", "join", "child", "process-lock")
_LOOP = "AbstractEventLoop"


class _Party(NamedTuple):
    activity: Activity
    stack: list[PyFrame]
    task: int | None = None
    may_move: bool = False


def _may_move(thread: Thread) -> bool:
    return thread.futex is None or thread.syscall is None or thread.syscall.timed


class Searches:
    def __init__(
        self,
        python: MainInterpreter,
        facts: Interpreter,
        stacks: dict[int, list[PyFrame]],
        syntax: Syntax,
    ) -> None:
        self._python, self._heap, self._facts, self._syntax = python, python.heap, facts, syntax
        self._process = python.target.process
        threads = self._process.threads
        self._parties = [
            _Party(t.python, stacks[t.tid], may_move=_may_move(t)) for t in threads if t.python
        ]
        self._held = {hold.object for party in self._parties for hold in party.activity.holds}
        self._ownerless = self._ownerless_waits_that_matter()

    def _awaits(self) -> list[Awaited]:
        return [party.activity.awaits for party in self._parties if party.activity.awaits]

    def _ownerless_waits_that_matter(self) -> list[Awaited]:
        """Those of the main thread, and of threads that others may be stuck behind."""
        awaits = self._awaits()
        owners = {self._process.pid, *(awaited.owner for awaited in awaits)}
        everyone = any(awaited.type == SHUTDOWN for awaited in awaits)
        found = []
        for thread in self._process.threads:
            if not thread.python or not (awaited := thread.python.awaits):
                continue
            activity, is_lock = thread.python, awaited.primitive == "lock"
            if awaited.primitive in _OWNED or (is_lock and self._held.issuperset(awaited.objects)):
                continue
            in_the_way = activity.holds or activity.runs or activity.serves
            if everyone or is_lock or in_the_way or thread.tid in owners:
                found.append(awaited)
        return found

    def search_heap(self, deadline: Deadline, for_errors: bool, for_shared_locks: bool) -> None:
        """Looks for what no thread's frames show: tasks, generators, exceptions, bare holders."""
        heap = self._heap
        has_loop = any(heap.is_a(party.activity.serves or 0, _LOOP) for party in self._parties)
        unowned = any(awaited.primitive == "lock" for awaited in self._ownerless)
        for_errors &= any(awaited.primitive != "idle" for awaited in self._ownerless)
        if not (has_loop or unowned or for_errors or for_shared_locks):
            return
        limit = _OBJECTS_SEARCHED_FOR_TASKS if has_loop else _OBJECTS_SEARCHED
        wanted = (TASK, "BaseException", "SemLock", "generator" if unowned else TASK)
        sorts: dict[int, str] = {}
        with suppress(TimeoutError):
            for address, own_type in tracked_objects(self._python, limit, deadline):
                if own_type not in sorts:
                    bases = (base.name for base in heap.lineage(address))
                    sorts[own_type] = next((name for name in bases if name in wanted), "")
                if sorts[own_type]:
                    self._record(address, sorts[own_type])
            self._facts.all_tasks_found = len(self._facts.tasks) < _MAX_TASKS

    def _record(self, address: int, sort: str) -> None:
        python, facts = self._python, self._facts
        if sort == "BaseException":
            if len(facts.raised) < _MAX_RAISED and (raised := read_exception(python, address)):
                facts.raised.append(raised)
        elif sort == "SemLock":
            if shared_id := shared_lock_held(python, self._heap.attribute(address, "_semlock")):
                facts.shared_locks_held.append(shared_id)
        elif len(facts.tasks) < _MAX_TASKS:
            read = read_task if sort == TASK else read_generator
            if suspended := read(python, address, self._syntax):
                facts.tasks.append(suspended.task)
                self._parties.append(
                    _Party(suspended.task.activity, suspended.stack, address, True)
                )

    def _reach_matters(self, locks_only: bool) -> bool:
        if len(self._parties) == 1 and not self._parties[0].activity.serves:
            return False
        anyone_moves = any(party.may_move for party in self._parties)
        if anyone_moves and any(awaited.primitive == "lock" for awaited in self._awaits()):
            return True
        has_peers = any(
            f.type in ("pipe", "fifo", "socket") and f.fd > 2 for f in self._process.files
        )
        return not locks_only and bool(
            self._ownerless or self._facts.tasks or (has_peers and anyone_moves)
        )

    def search_reach(self, deadline: Deadline, locks_only: bool) -> None:
        """A party that is left out is taken to reach everything."""
        if not self._reach_matters(locks_only):
            return
        wanted = {address for awaited in self._awaits() for address in awaited.objects}
        wanted.update(task.address for task in self._facts.tasks)
        graph = ObjectGraph(self._python.frames, wanted, {file.fd for file in self._process.files})
        for server in {party.activity.serves for party in self._parties if party.activity.serves}:
            self._facts.backlogs.append(self._backlog(graph, server))
        searched: Counter[object] = Counter()
        for activity, stack, task, _ in sorted(self._parties, key=lambda p: not p.may_move):
            if deadline.passed or searched.total() >= _MAX_REACH_SEARCHES:
                return
            place = tuple(frame.frame for frame in stack)
            if stack and searched[place] < _MAX_SEARCHES_OF_ONE_STACK:
                searched[place] += 1
                runs_a_loop = task is None and self._heap.is_a(activity.serves or 0, _LOOP)
                activity.reach = graph.reach(stack, [task] if task else [], runs_a_loop)

    def _backlog(self, graph: ObjectGraph, server: int) -> Backlog:
        heap = self._heap
        is_loop = heap.is_a(server, _LOOP)
        queues = (
            [heap.attribute(server, q) for q in ("_ready", "_scheduled")] if is_loop else [server]
        )
        work = [item for queue in queues for item in heap.items(queue)]
        work = [item for item in work if heap.type_name(item) != "NoneType"]
        return Backlog(server, "loop" if is_loop else "pool", len(work), graph.reach([], work))
