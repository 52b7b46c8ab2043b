"""The watchdog's side of the keeper: starts a command under it and gives it orders."""

import os
import select
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from hangdoc.errors import HangdocError
from hangdoc.runtimes import launch_environment
from hangdoc.watchdog.keeper.channel import Channel
from hangdoc.watchdog.options import WatchOptions
from hangdoc.watchdog.signals import Forwarder

_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); from keeper.serve import main;"
    " main(*map(int, sys.argv[2:]))"
)
_REPLY_DEADLINE_S = 30.0
LIMITS = "See whether a limit in `ulimit -a` leaves hangdoc no room."

# Signal, process, thread, fault address, and the registers of each of the process's threads.
HeldCrash = tuple[int, int, int, int | None, dict[int, bytes]]


class Launch:
    """A running command. `streams` are the descriptors that replace its 0, 1 or 2."""

    def __init__(
        self,
        argv: Sequence[str],
        options: WatchOptions,
        streams: Mapping[int, int],
        forwarder: Forwarder | None = None,
    ) -> None:
        self.argv, self._forwarder = argv, forwarder
        self.pid = 0
        self.status: int | None = None  # negative for a signal
        self.start_error = 0  # the errno that kept it from starting
        self.ended_s = self._started = 0.0
        self.tree_is_empty = False
        self.crash: HeldCrash | None = None  # a process that waits for `resume` to die
        self.group = _process_group(options)
        self._traced = options.catch_crash
        self.keeper_pid, self._channel = _spawn_keeper(streams)
        self._events = select.poll()
        self._events.register(self._channel.reader, select.POLLIN)
        try:
            self._start(argv, options)
        except BaseException:
            self.close(kill=True)
            raise

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def wait_until(self, done: Callable[[], object], seconds: float) -> bool:
        """Take the keeper's reports until `done()` or for `seconds`; return whether it is."""
        deadline = time.monotonic() + seconds
        while not done():
            left = deadline - time.monotonic()
            if self._events.poll(1000 * min(max(left, 0.0), 3600.0)):
                self._take_report()
            elif left <= 0:
                return False
        return True

    def has_ended(self, within_s: float = 0.0) -> bool:
        return self.wait_until(lambda: self.status is not None, within_s)

    def send_signal(self, number: int, scope: str) -> None:
        """`scope` is "command", "group" or "tree"."""
        self._channel.send("signal", int(number), scope)

    def resume(self) -> None:
        self.crash = None
        self._channel.send("resume")

    def stop_tracing(self) -> None:
        """A thread can have one tracer only, and a full snapshot may need to be it."""
        if self._traced:
            self._channel.send("untrace")
            self.wait_until(lambda: not self._traced, _REPLY_DEADLINE_S)
            self.crash = None

    def close(self, kill: bool) -> None:
        """Dismiss the keeper, which first kills what is left of the tree or lets it be."""
        if self._forwarder:
            self._forwarder.dismiss(self)
        self._channel.send("kill" if kill else "leave")
        while self._events.poll(1000 * _REPLY_DEADLINE_S):
            report = self._channel.receive()
            if report[0] == "closed":
                break
            if report[0] == "exited":
                self.status = report[1]
        else:
            os.kill(self.keeper_pid, signal.SIGKILL)
        self._channel.close()
        try:
            os.waitpid(self.keeper_pid, 0)
        except ChildProcessError:  # the caller ignores SIGCHLD, or reaps all its children
            return

    def _start(self, argv: Sequence[str], options: WatchOptions) -> None:
        env = dict(os.environ if options.env is None else options.env)
        if scratch := _make_scratch_folder():
            env |= launch_environment(env, Path(scratch))
        command = {
            "argv": [os.fsencode(word) for word in argv],
            "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
            "cwd": None if options.cwd is None else os.fsencode(options.cwd),
            "group": self.group,
            "mortal": not (options.keep or options.outlives_watchdog),
            **options.caller._asdict(),
        }
        lend_terminal = self.group == "own" and not options.parallel
        scope = "command" if options.foreground else "group"
        with self._forwarder.admitting(self, scope) if self._forwarder else nullcontext():
            self._channel.send(
                "start", command, options.passthrough, lend_terminal, options.catch_crash, scratch
            )
            if options.outlives_watchdog:
                self._channel.send("spare")
        if not self.wait_until(lambda: self.pid, _REPLY_DEADLINE_S):
            raise HangdocError("the command did not start in time", "Is the machine overloaded?")

    def _take_report(self) -> None:
        match self._channel.receive():
            case ("started", pid, at):
                self.pid, self._started = pid, at
            case ("refused", error):
                raise OSError(error, os.strerror(error))
            case ("exited", status, error, at):
                self.status, self.start_error = status, error
                self.ended_s = at - self._started
            case ("empty",):
                self.tree_is_empty = True
            case ("crashed", number, pid, tid, address, registers):
                self.crash = (number, pid, tid, address, registers)
            case ("untraced",):
                self._traced = False
            case _:
                raise HangdocError(
                    f"the process that supervises the command (pid {self.keeper_pid}) has died",
                    "Check whether something killed it, such as the out-of-memory killer.",
                )


def _process_group(options: WatchOptions) -> str:
    if not options.passthrough:
        return "session"
    if options.parallel:
        return "own"
    return "shared" if options.foreground or _is_a_terminals_job() else "own"


def _is_a_terminals_job() -> bool:
    """Then the shell has made a process group for the command already, as timeout(1) finds too."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return os.getpgrp() == os.getpid()


def _spawn_keeper(streams: Mapping[int, int]) -> tuple[int, Channel]:
    """Nothing is made inheritable here, since another thread may be starting a process too."""
    keeper_reads, orders = os.pipe()
    reports, keeper_writes = os.pipe()
    slots = {os.dup(fd): fd for fd in (keeper_reads, keeper_writes)}
    flags = "-BIS" if sys.dont_write_bytecode else "-IS"
    try:
        pid = os.posix_spawn(
            sys.executable,
            [sys.executable, flags, "-c", _BOOT, os.path.dirname(__file__), *map(str, slots)],
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, source, target)
                for target, source in {**slots, **streams}.items()
            ],
            setsigmask=signal.valid_signals(),
        )
    except OSError as error:
        Channel(reports, orders).close()
        raise HangdocError(f"cannot start {sys.executable}: {error.strerror}", LIMITS) from error
    finally:
        for fd in (*slots, *slots.values()):
            os.close(fd)
    return pid, Channel(reports, orders)


def _make_scratch_folder() -> str | None:
    """The keeper removes it. A machine with nowhere to write merely loses some evidence."""
    parent = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    folder = os.path.join(parent, f"hangdoc-{os.urandom(8).hex()}")
    try:
        os.mkdir(folder, 0o700)
    except OSError:
        return None
    return folder
