"""What is watched: processes that run already, or a command that is started for it."""

import os
import select
import signal
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol

from hangdoc.errors import HangdocError
from hangdoc.target import procfs
from hangdoc.watchdog.keeper.descendants import Descendants
from hangdoc.watchdog.launch import Launch
from hangdoc.watchdog.options import WatchOptions
from hangdoc.watchdog.output import Output
from hangdoc.watchdog.progress import Progress
from hangdoc.watchdog.signals import Forwarder

_SEARCH_S = 5.0
_READER_DEADLINE_S = 2.0
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Target(Protocol):
    progress: Progress | None
    has_exited: bool

    def processes(self) -> set[int]: ...

    def wait(self, seconds: float) -> bool:
        """Whether there is still something to watch."""


def _birth(pid: int) -> float | None:
    """Tells a process from a later one with its id. None once it has ended."""
    found = procfs.stat(pid)
    if found is None or (found.state in "ZX" and len(procfs.thread_ids(pid)) < 2):
        return None
    return found.started_s


class Running:
    """The trees of `roots`, and of those that `find_more` gives later."""

    def __init__(
        self,
        roots: list[int],
        progress: Progress | None,
        find_more: Callable[[], list[int]] | None = None,
    ) -> None:
        self.progress, self.has_exited = progress, False
        self._find_more, self._searched_at = find_more, time.monotonic()
        self._trees = {(pid, _birth(pid)): Descendants(pid) for pid in roots}
        self._own = Descendants(os.getpid())
        if progress and progress.signs.output:
            _follow_output(roots, progress)
        self._interrupts, sender = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(sender, warn_on_full_buffer=False)
        for number in _ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def processes(self) -> set[int]:
        found = {pid for (root, _), tree in self._trees.items() for pid in (root, *tree.members())}
        return found - {os.getpid(), *self._own.members()} if os.getpid() in found else found

    def wait(self, seconds: float) -> bool:
        if select.select([self._interrupts], [], [], seconds)[0]:
            return False
        self._trees = {
            (pid, birth): tree
            for (pid, birth), tree in self._trees.items()
            if birth is not None and _birth(pid) == birth
        }
        if self._find_more and (
            not self._trees or time.monotonic() > self._searched_at + _SEARCH_S
        ):
            self._searched_at = time.monotonic()
            for pid in set(self._find_more()) - self._own.members():
                self._trees.setdefault((pid, _birth(pid)), Descendants(pid))
        self.has_exited = not self._trees
        return not self.has_exited


def _follow_output(roots: list[int], progress: Progress) -> None:
    def is_a_file(path: str) -> bool:
        return os.path.exists(path) and stat.S_ISREG(os.stat(path).st_mode)

    paths = list(filter(is_a_file, (f"/proc/{pid}/fd/{fd}" for pid in roots for fd in (1, 2))))
    if not paths:
        raise HangdocError(
            f"the output of process {roots[0]} goes to no file, so it cannot be read from outside",
            "Name its log with --progress-file, or start it with `hangdoc watch -- COMMAND`.",
        )
    for path in paths:
        progress.follow_output(path)


class Started:
    def __init__(self, launch: Launch, output: Output | None) -> None:
        self.launch, self.has_exited = launch, False
        self.progress = output.progress if output else None
        self.processes = Descendants(launch.keeper_pid).members
        self._output = output

    def wait(self, seconds: float) -> bool:
        if self._output:
            self._output.copy_window_size()
        self.has_exited = self.launch.has_ended(seconds)
        return not self.has_exited


@contextmanager
def started(argv: Sequence[str], options: WatchOptions) -> Iterator[Started]:
    """Signals that hangdoc gets are the command's, as with any wrapper."""
    with ExitStack() as stack:
        forwarder = Forwarder()
        stack.enter_context(forwarder.holding_signals())
        # Output that says nothing of progress is not touched at all.
        output = Output(options) if options.progress and options.progress.output else None
        if output:
            stack.callback(output.finish, _READER_DEADLINE_S, lambda: not forwarder.interrupted_by)
        launch = Launch(argv, options, output.streams if output else {}, forwarder)
        stack.callback(launch.close, kill=False)
        if output:
            output.release_streams()
        target = Started(launch, output)
        if options.progress and not output:
            target.progress = Progress(options.progress)
        yield target
