"""The steps that fill in one process's part of a snapshot."""

import time
from contextlib import suppress

from hangdoc.capture import procfs
from hangdoc.capture.cpython.interpreter import Build, MainInterpreter, find_build
from hangdoc.capture.cpython.layout import LAYOUTS
from hangdoc.capture.cpython.novelty import share_of_new
from hangdoc.capture.cpython.reader import PythonReader
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.dumpers import Dumper
from hangdoc.capture.files import awaited_files, read_files
from hangdoc.capture.futex import find_mentions, read_futex
from hangdoc.capture.memory import MemoryFault
from hangdoc.capture.merge import PythonFrame, merge
from hangdoc.capture.movement import Movement
from hangdoc.capture.native import NativeStacks
from hangdoc.capture.options import CaptureOptions
from hangdoc.capture.sockets import SocketTable
from hangdoc.capture.symbols import FrameCache
from hangdoc.capture.syscalls import decode
from hangdoc.capture.target import Target
from hangdoc.errors import HangdocError
from hangdoc.model import Frame, Problem, Thread
from hangdoc.model.python import Activity, Interpreter

BUSY_SHARE = 0.1
_MAX_SAMPLED_THREADS = 16
_CATCH_ATTEMPTS = 4


class Examination:
    def __init__(self, target: Target, options: CaptureOptions, problems: list[Problem]) -> None:
        self.target, self.process = target, target.process
        self._options, self._problems = options, problems
        self.movement = Movement(target) if target.proc_dir else None
        self.python: PythonReader | None = None
        self.dumper: Dumper | None = None
        self._build: Build | None = None
        self._python_stacks: dict[int, list[PythonFrame]] = {}
        self._python_samples: dict[int, list[list[PythonFrame]]] = {}
        self._native_stacks: dict[int, list[Frame]] = {}
        self._native_samples: dict[int, list[list[Frame]]] = {}
        self._native: NativeStacks | None = None

    def read_waits(self, _deadline: Deadline) -> None:
        """A thread that wakes often, as for the GIL, may take a few tries to catch asleep."""
        unseen = [thread for thread in self.process.threads if thread.state not in "ZX"]
        for attempt in range(_CATCH_ATTEMPTS):
            if not unseen or self.target.proc_dir is None:
                break
            time.sleep(0.001 * attempt)
            for thread in unseen:
                if raw := procfs.syscall(self.process.pid, thread.tid):
                    self.target.blocked[thread.tid] = raw
            unseen = [thread for thread in unseen if thread.tid not in self.target.blocked]
        for thread in self.process.threads:
            if raw := self.target.blocked.get(thread.tid):
                thread.syscall = decode(raw, self.target)
            if thread.syscall and thread.syscall.name == "futex":
                thread.futex = read_futex(thread.syscall, self.target)

    def read_files(self, _deadline: Deadline) -> None:
        self.process.files = read_files(self.target.proc_dir or "")

    def read_sockets(self, table: SocketTable) -> None:
        if sockets := [file for file in awaited_files(self.process) if file.type == "socket"]:
            table.describe(self.target.proc_dir or "", sockets)

    def find_python(self, _deadline: Deadline) -> None:
        self._build = build = find_build(self.target)
        if build:
            self.process.python = Interpreter(build.version)
            self.dumper = Dumper(self.target, by_pystack=build.free_threaded)

    def read_python(self, deadline: Deadline) -> None:
        build, facts = self._build, self.process.python
        if build is None or facts is None:
            return
        layout = None if build.free_threaded else LAYOUTS.get(build.minor or 0)
        if layout is None:
            raise HangdocError(
                f"the locks of Python {build.version} cannot be read, only its stacks"
            )
        with suppress(MemoryFault):  # it is still starting, or already gone
            interpreter = MainInterpreter(self.target, build, layout)
            self.python = PythonReader(interpreter, facts)
            facts.ever_threaded, facts.stacks_from = interpreter.ever_threaded, "memory"
            self._python_stacks = self.python.first_stacks()
            self.python.read_threads(deadline)

    def dump_python(self, deadline: Deadline) -> None:
        """Frames from memory stay where a dumper is refused, or where the thread has moved on."""
        if self.dumper is None or self.process.python is None:
            return
        try:
            dumps = self.dumper.stacks(deadline.left_s)
        except HangdocError as error:
            covered = bool(self._python_stacks)
            self._problems.append(
                Problem("python stacks", error.cause, self.process.pid, error.next_step, covered)
            )
            return
        self.process.python.stacks_from = self.dumper.tool.lower()
        for thread in self.process.threads:
            if thread.tid in dumps and not (thread.moved and thread.tid in self._python_stacks):
                self._python_stacks[thread.tid] = dumps[thread.tid].frames
                name = "MainThread" if thread.tid == self.process.pid else dumps[thread.tid].name
                thread.python = thread.python or Activity(name)

    def movers(self) -> list[Thread]:
        """The threads worth sampling, busiest first. One that waits for a frozen GIL is not."""
        gil = self.process.python.gil if self.process.python else None
        frozen = range(gil.address, gil.address + gil.size) if gil and not gil.switches else ()
        moving = [
            t
            for t in self.process.threads
            if t.moved and not (t.futex and t.futex.address in frozen)
        ]
        return sorted(moving, key=lambda t: -t.runnable_share)[:_MAX_SAMPLED_THREADS]

    def _native_reader(self, cache: FrameCache) -> NativeStacks:
        self._native = self._native or NativeStacks(self.target, self._options, cache)
        return self._native

    def sample(self, cache: FrameCache) -> None:
        movers = self.movers()
        if self.python:
            for tid, stack in self.python.sample([thread.tid for thread in movers]).items():
                self._python_samples.setdefault(tid, []).append(stack)
        for thread in movers:
            if thread.runnable_share >= BUSY_SHARE and self._options.ptrace:
                native = self._native_reader(cache)
                self._native_samples.setdefault(thread.tid, []).append(
                    native.by_stopping(thread).frames
                )
                if len(states := native.states.get(thread.tid, [])) > 1:
                    thread.novelty = share_of_new(states)

    def measure(self, _deadline: Deadline) -> None:
        if self.movement:
            self.movement.update()
            self.movement.confirm_waits()
        if self.python:
            self.python.finish()

    def unwind(self, deadline: Deadline, cache: FrameCache) -> None:
        native = self._native_reader(cache)
        self.target.memory.forget()
        for thread in self.process.threads:
            if deadline.passed:
                raise TimeoutError("too many threads to unwind them all")
            if thread.state not in "ZX":
                self._native_stacks[thread.tid], complete = native.of(thread)
                thread.truncated = not complete
            if thread.futex and (found := native.symbols.variable_at(thread.futex.address)):
                thread.futex.symbol, thread.futex.module = found[0], found[1].path
        find_mentions(self.target, deadline)
        self._problems += [native.refusal] if native.refusal else []
        self._native = None
        native.symbols.close()

    def assemble_stacks(self) -> None:
        interpreter = self._build.module if self._build else None
        for thread in self.process.threads:
            python = self._python_stacks.get(thread.tid, [])
            thread.frames = merge(self._native_stacks.get(thread.tid, []), python, interpreter)
            natives = self._native_samples.get(thread.tid, [])
            pythons = self._python_samples.get(thread.tid, [])
            for index in range(max(len(natives), len(pythons))):
                native = natives[index] if index < len(natives) else []
                python_sample = pythons[index] if index < len(pythons) else python
                if sample := merge(native, python_sample, interpreter):
                    thread.samples.append(sample)
