"""Gathers one process's Python facts into its part of the snapshot."""

from contextlib import suppress

from hangdoc.capture.cpython import novelty, polling
from hangdoc.capture.cpython.collector_lists import tracked_objects
from hangdoc.capture.cpython.exceptions import read_exception
from hangdoc.capture.cpython.frames import PyFrame
from hangdoc.capture.cpython.holds import HoldFinder, shared_lock_held
from hangdoc.capture.cpython.interpreter import MainInterpreter
from hangdoc.capture.cpython.reach import reach_of
from hangdoc.capture.cpython.syntax import Syntax
from hangdoc.capture.cpython.tasks import TASK, Suspended, read_generator, read_task
from hangdoc.capture.cpython.waits import WaitFinder
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.merge import PythonFrame
from hangdoc.model import Thread
from hangdoc.model.python import Activity, Backlog, Interpreter

_SLEEPS = ("nanosleep", "clock_nanosleep", "select", "pselect")
_LONGEST_RETRY_S = 5.0
_OBJECTS_SEARCHED, _OBJECTS_SEARCHED_FOR_TASKS = 150_000, 2_000_000
_MAX_RAISED, _MAX_TASKS, _MAX_REACH_SEARCHES = 16, 2000, 64
_OWNED = ("rlock", "import", "join", "child", "idle", "process-lock")


def _for_merging(stack: list[PyFrame]) -> list[PythonFrame]:
    return [PythonFrame(frame.frame, frame.entry) for frame in stack]


class PythonReader:
    def __init__(self, python: MainInterpreter, facts: Interpreter) -> None:
        self._python, self._heap, self._facts = python, python.heap, facts
        self._process = python.target.process
        self._syntax = Syntax(python.target)
        self._suspended: list[Suspended] = []
        self._fingerprints: dict[int, list[novelty.Fingerprint]] = {}
        self._stacks = {
            tid: python.frames.stack(state) for tid, state in python.thread_states.items()
        }

    def first_stacks(self) -> dict[int, list[PythonFrame]]:
        return {tid: _for_merging(stack) for tid, stack in self._stacks.items()}

    def read_threads(self, deadline: Deadline) -> None:
        for thread in self._process.threads:
            if deadline.passed:
                raise TimeoutError("too many threads to read the objects of all")
            if thread.tid in self._stacks:
                thread.python = self._activity(thread, self._stacks[thread.tid])

    def _activity(self, thread: Thread, stack: list[PyFrame]) -> Activity:
        activity = Activity(
            name="MainThread" if thread.tid == self._process.pid else None,
            awaits=WaitFinder(self._python, self._syntax).of(thread, stack),
            holds=HoldFinder(self._python, self._syntax).of_stack(stack),
        )
        for index in reversed(range(len(stack))):
            if not stack[index].is_users:
                self._note_role(activity, stack, index)
        call = thread.syscall
        if call and call.timed and stack and (call.timeout_s or 0) <= _LONGEST_RETRY_S:
            activity.endless_retry = polling.retries_endlessly(stack, self._syntax)
            if call.name in _SLEEPS and not call.reads and activity.awaits is None:
                activity.awaits = polling.polled_file(self._python.target, stack, self._syntax)
        return activity

    def _note_role(self, activity: Activity, stack: list[PyFrame], index: int) -> None:
        """What the library frames under the user's say that the thread is there to do."""
        heap, frame = self._heap, stack[index]
        if frame.runs("/threading.py", "_bootstrap_inner"):
            activity.name = activity.name or heap.string(frame.resolve("self._name"))[:200] or None
            activity.daemon = bool(heap.integer(frame.resolve("self._daemonic")))
        elif frame.runs("/multiprocessing/process.py", "_bootstrap"):
            # The frames below belong to the parent: a fork only copied them.
            activity.runs, activity.serves, activity.imports = [], None, {}
        elif frame.runs("importlib._bootstrap>", "_find_and_load_unlocked"):
            importer = next((f for f in stack[index:] if f.is_users), frame)
            activity.imports[heap.string(frame.resolve("name"))] = importer.frame
        elif frame.runs("/futures/thread.py", "run"):
            activity.runs.append(frame.resolve("self.future"))
        elif frame.runs("/futures/thread.py", "_worker"):
            activity.serves = frame.resolve("work_queue")
        elif frame.runs("/multiprocessing/pool.py", "worker"):
            activity.serves = frame.resolve("inqueue")
        elif frame.runs("/multiprocessing/pool.py", "_handle_results") and any(
            f.is_users for f in stack[:index]
        ):
            # No result can be delivered while this thread is in a callback.
            activity.runs += [result for _, result in heap.pairs(frame.resolve("cache"))]
        elif frame.runs("/asyncio/base_events.py", "run_forever"):
            activity.serves = frame.resolve("self")

    def sample(self, tids: list[int]) -> dict[int, list[PythonFrame]]:
        self._heap.forget()
        samples = {}
        for tid in tids:
            if state := self._python.thread_states.get(tid):
                stack = self._python.frames.stack(state)
                self._fingerprints.setdefault(tid, []).append(novelty.fingerprint(stack))
                samples[tid] = _for_merging(stack)
        return samples

    def finish(self) -> None:
        self._heap.forget()
        self._facts.gil = self._python.gil()
        for thread in self._process.threads:
            if thread.python and thread.tid in self._fingerprints:
                thread.python.novelty = novelty.novelty(self._fingerprints[thread.tid])

    def _activities(self) -> list[tuple[Activity, list[PyFrame], list[int]]]:
        """Each with its frames and its other roots; those that may move come first."""
        threads = sorted(
            self._process.threads, key=lambda t: bool(t.syscall and not t.syscall.timed)
        )
        found = [(t.python, self._stacks[t.tid], list[int]()) for t in threads if t.python]
        return found + [(s.task.activity, s.stack, [s.task.address]) for s in self._suspended]

    def search_heap(self, deadline: Deadline, for_shared_locks: bool) -> None:
        """Looks for what no thread's frames show: tasks, generators, exceptions, bare holders."""
        heap = self._heap
        activities = [activity for activity, _, _ in self._activities()]
        awaits = [activity.awaits for activity in activities if activity.awaits]
        held = {hold.object for activity in activities for hold in activity.holds}
        unowned = {a.objects[0] for a in awaits if a.primitive == "lock"} - held
        has_loop = any(heap.is_a(a.serves or 0, "AbstractEventLoop") for a in activities)
        unexplained = any(a.primitive not in (*_OWNED, "lock") for a in awaits)
        if not (has_loop or unowned or unexplained or for_shared_locks):
            return
        limit = _OBJECTS_SEARCHED_FOR_TASKS if has_loop else _OBJECTS_SEARCHED
        sorts: dict[int, str] = {}
        with suppress(TimeoutError):
            for address in tracked_objects(self._python, limit, deadline):
                own = heap.type_of(address)
                if own.address not in sorts:
                    bases = (base.name for base in heap.lineage(address))
                    wanted = (TASK, "BaseException", "SemLock", "generator" if unowned else TASK)
                    sorts[own.address] = next((name for name in bases if name in wanted), "")
                if sorts[own.address]:
                    self._record(address, sorts[own.address])
            self._facts.all_tasks_found = len(self._suspended) < _MAX_TASKS
        self._facts.tasks = [suspended.task for suspended in self._suspended]

    def _record(self, address: int, sort: str) -> None:
        python, facts = self._python, self._facts
        if sort == "BaseException":
            if len(facts.raised) < _MAX_RAISED and (raised := read_exception(python, address)):
                facts.raised.append(raised)
        elif sort == "SemLock":
            if shared_id := shared_lock_held(python, self._heap.attribute(address, "_semlock")):
                facts.shared_locks_held.append(shared_id)
        elif len(self._suspended) < _MAX_TASKS:
            read = read_task if sort == TASK else read_generator
            if suspended := read(python, address, self._syntax):
                self._suspended.append(suspended)

    def search_reach(self, deadline: Deadline, locks_only: bool) -> None:
        activities = self._activities()
        awaits = [activity.awaits for activity, _, _ in activities if activity.awaits]
        on_a_pipe = any(
            t.syscall and t.syscall.reads + t.syscall.writes for t in self._process.threads
        )
        has_peers = on_a_pipe or any(
            file.type == "pipe" and file.fd > 2 for file in self._process.files
        )
        unowned = {awaited.primitive for awaited in awaits}.difference(_OWNED)
        if "lock" not in unowned and (locks_only or not (unowned or has_peers or self._suspended)):
            return
        wanted = {address for awaited in awaits for address in awaited.objects}
        wanted.update(suspended.task.address for suspended in self._suspended)
        open_fds = {file.fd for file in self._process.files}
        for activity, stack, roots in activities[:_MAX_REACH_SEARCHES]:
            if deadline.passed:
                return
            if stack:
                runs_a_loop = not roots and self._heap.is_a(
                    activity.serves or 0, "AbstractEventLoop"
                )
                activity.reach = reach_of(
                    self._python.frames, stack, roots, wanted, open_fds, into_loops=runs_a_loop
                )
        for server in {activity.serves for activity, _, _ in activities if activity.serves}:
            self._facts.backlogs.append(self._backlog(server, wanted))

    def _backlog(self, server: int, wanted: set[int]) -> Backlog:
        heap = self._heap
        is_loop = heap.is_a(server, "AbstractEventLoop")
        queues = (
            [heap.attribute(server, name) for name in ("_ready", "_scheduled")]
            if is_loop
            else [server]
        )
        work = [
            item
            for queue in queues
            for item in heap.items(queue)
            if heap.type_name(item) != "NoneType"
        ]
        reach = reach_of(self._python.frames, [], work, wanted, set())
        return Backlog(server, "loop" if is_loop else "pool", len(work), reach)
