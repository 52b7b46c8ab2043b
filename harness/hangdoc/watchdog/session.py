"""One watched command, from its start to its end.

Nothing heavy is imported until the command has run for a moment or a result is asked for.
"""

from __future__ import annotations

import errno
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from hangdoc.errors import HangdocError
from hangdoc.watchdog.keeper.descendants import FATAL_SIGNALS
from hangdoc.watchdog.launch import Launch
from hangdoc.watchdog.options import WatchOptions
from hangdoc.watchdog.output import Output
from hangdoc.watchdog.peers import LISTEN_S, PEER_DEADLINE_S, Peers
from hangdoc.watchdog.signals import Forwarder

if TYPE_CHECKING:
    from hangdoc.model import Outcome, Result, Snapshot
    from hangdoc.watchdog.examine import Examination
    from hangdoc.watchdog.monitor import Monitor

KILL_AFTER_S = 3.0  # between the signal that ends a hung tree and SIGKILL
CANNOT_RUN, NOT_FOUND = 126, 127
_UNWATCHED_S = 0.1
_READER_DEADLINE_S = 2.0
_RETRY_S = 0.5


class Session:
    """`on_fault` hears of the first time that hangdoc fails to look at the command."""

    def __init__(
        self,
        argv: Sequence[str],
        options: WatchOptions,
        on_fault: Callable[[Exception], None] | None = None,
    ) -> None:
        _check(argv, options)
        self.argv = list(argv)
        self.options = options
        self.pid = 0
        self.status: int | None = None  # negative for a signal; None if it was left running
        self.hung = False
        self.outlived_signal = False
        self.interrupted_by: int | None = None  # the signal from outside that asked for an end
        self.examination: Examination | None = None
        self.reason: str | None = None  # why the command could not be started, or not diagnosed
        self.peers = Peers.of_this_rank(options.shared_out)
        self.silent_peers = 0  # how many had not saved a snapshot when this rank was ended
        self._for_peers: Snapshot | None = None
        self._elapsed_s = 0.0
        self._monitor: Monitor | None = None
        self._forwarder: Forwarder | None = None
        self._on_fault = on_fault
        self._is_one_of_many = False

    def run(self, forward_signals: bool = False) -> None:
        """`forward_signals` is for a process whose only job this is."""
        self._run(Forwarder(self.options.signal) if forward_signals else None)

    def run_as_attempt(self, forwarder: Forwarder) -> None:
        """One of many, whose caller holds the signals. An interrupt ends its whole tree."""
        self._is_one_of_many = True
        self._run(forwarder)

    def _run(self, forwarder: Forwarder | None) -> None:
        self._forwarder = forwarder
        with ExitStack() as stack:
            if forwarder and not self._is_one_of_many:
                stack.enter_context(forwarder.holding_signals())
            self._output = Output(self.options)
            try:
                launch = Launch(self.argv, self.options, self._output.streams, forwarder)
                self._output.release_streams()
                self._supervise(launch)
            except BaseException:
                self._output.finish(_READER_DEADLINE_S)
                raise
        self.interrupted_by = self._interrupt
        self._output.finish(_READER_DEADLINE_S, lambda: not (self.hung or self._is_called_off))
        if launch.start_error:
            self._note_start_error(launch.start_error)
        elif self.status and not self.hung and self._wants_failures_explained:
            with suppress(Exception), closing(self._monitored(launch)) as monitor:
                self.examination = monitor.explain_end(self.status, self._elapsed_s)
        if self.peers:
            self._take_leave(self.peers)

    @property
    def outcome(self) -> Outcome:
        if self.hung:
            return "hang"
        if not self.status:
            return "ok"
        crash_seen = self.examination and self.examination.snapshot.crash
        return "crash" if crash_seen or -self.status in FATAL_SIGNALS else "failed"

    @property
    def exit_status(self) -> int | None:
        """As a shell shows it."""
        return 128 - self.status if self.status and self.status < 0 else self.status

    def result(self) -> Result:
        from hangdoc.model import Result
        from hangdoc.redact import mask_secrets

        snapshot = self.examination.snapshot if self.examination else self._for_peers
        survived = self._monitor.survived if self._monitor else []
        ended_by = self.examination.diagnosis.signature if self.examination else None
        return Result(
            name=os.path.basename(self.argv[0]),
            backend=None,
            variant=None,
            outcome=self.outcome,
            elapsed_s=round(self._elapsed_s, 3),
            diagnosis=self.examination.diagnosis if self.examination else None,
            command=mask_secrets(self.argv),
            exit_status=self.exit_status,
            reason=self.reason,
            output_tail=self._output.tail(),
            side_knots=[found for found in survived if found.signature != ended_by],
            snapshots=[snapshot] if snapshot else [],
        )

    @property
    def _interrupt(self) -> int | None:
        return self._forwarder.interrupted_by if self._forwarder else None

    @property
    def _is_called_off(self) -> bool:
        return self._is_one_of_many and bool(self._interrupt)

    @property
    def _wants_failures_explained(self) -> bool:
        return self.options.catch_crash or self.options.diagnose_failure

    def _supervise(self, launch: Launch) -> None:
        self.pid = launch.pid
        kill_the_rest = True
        try:
            self._follow(launch)
            if self.hung:
                if self.peers and self.examination:
                    self._wait_for_peers(launch, self.peers, self.examination)
                kill_the_rest = self._end(launch)
            else:
                self._elapsed_s = launch.ended_s
                kill_the_rest = self.options.end_daemons or self._is_called_off
        finally:
            launch.close(kill_the_rest)
            self.status = launch.status
            if self._monitor:
                self._monitor.close()

    def _monitored(self, launch: Launch) -> Monitor:
        from hangdoc.watchdog.monitor import Monitor

        self._monitor = self._monitor or Monitor(launch, self._output, self.options)
        return self._monitor

    def _follow(self, launch: Launch) -> None:
        """Until the command has ended or is found to be hung."""
        pause_s = min(_UNWATCHED_S, self.options.timeout_s or _UNWATCHED_S)
        kill_at = None
        while not self.hung:
            launch.wait_until(lambda: launch.status is not None or launch.crash, pause_s)
            if launch.status is not None:
                return
            try:
                pause_s = self._look(launch)
            except Exception as fault:  # such as a low ulimit's: no reason to end the command
                pause_s = self._keep_time(launch, fault)
            # As with timeout(1), -k also follows a signal that came from outside.
            if self._is_called_off or (self.options.kill_after_s and self._interrupt):
                kill_at = kill_at or time.monotonic() + (self.options.kill_after_s or KILL_AFTER_S)
                if time.monotonic() >= kill_at:
                    launch.send_signal(signal.SIGKILL, self._scope)

    def _look(self, launch: Launch) -> float:
        """Returns the time until the next look."""
        monitor = self._monitored(launch)
        if examination := monitor.step():
            self.hung, self.examination = True, examination
            self._elapsed_s = examination.snapshot.elapsed_s or 0.0
            return 0.0
        pause_s = monitor.pause_s()
        if self.peers and not self._for_peers:
            pause_s = min(pause_s, LISTEN_S)
            if self.peers.have_rung:
                self._for_peers = monitor.examine_for_peer().snapshot
                self.peers.save(self.result())
        return pause_s

    def _keep_time(self, launch: Launch, fault: Exception) -> float:
        """In place of a look that failed: the budgets of time and silence, with no diagnosis."""
        if self._on_fault:
            self._on_fault(fault)
            self._on_fault = None
        if launch.crash:
            launch.resume()
        self._elapsed_s = launch.elapsed_s
        silent_s = self._output.silent_s()
        if silent_s is None:
            silent_s = 0.0 if self.options.idle_after_output else self._elapsed_s
        budgets = ((self.options.timeout_s, self._elapsed_s), (self.options.idle_s, silent_s))
        left_s = min([_RETRY_S, *(budget - spent for budget, spent in budgets if budget)])
        if left_s <= 0 and not launch.has_ended():
            self.hung = True
            self.reason = f"a budget ran out, and hangdoc could not look at the command: {fault!r}"
        return left_s

    def _wait_for_peers(self, launch: Launch, peers: Peers, examination: Examination) -> None:
        from hangdoc.watchdog.examine import Examination, explain

        if examination.snapshot.trigger == "memory":
            launch.send_signal(signal.SIGSTOP, "tree")  # or it would grow on meanwhile
        earlier = self._for_peers
        if earlier and self._elapsed_s - (earlier.elapsed_s or 0.0) < PEER_DEADLINE_S:
            # Other ranks may have been ended since, which changes what this one does.
            earlier.trigger = examination.snapshot.trigger
            self.examination = Examination(earlier, explain(earlier))
        peers.ring()
        peers.save(self.result())
        self.silent_peers = peers.wait(launch.has_ended)

    def _take_leave(self, peers: Peers) -> None:
        if not self.hung:
            # A rank that was ended along with the job did not cause its hang.
            is_own_end = not (self._for_peers or self.interrupted_by)
            if is_own_end and self.exit_status is not None:
                self._for_peers = peers.record_of_exit(self.pid, self.exit_status)
            peers.save(self.result())
        peers.leave()

    @property
    def _scope(self) -> str:
        return "command" if self.options.foreground else "tree"

    def _end(self, launch: Launch) -> bool:
        """End a hung command; return whether what is left of its tree is to be killed."""
        options = self.options
        if options.keep:
            return False
        if self.examination and self.examination.snapshot.trigger == "memory":
            return True  # waiting would let it grow on
        launch.send_signal(options.signal, self._scope)
        launch.send_signal(signal.SIGCONT, self._scope)
        launch.wait_until(
            lambda: launch.status is not None if options.foreground else launch.tree_is_empty,
            options.kill_after_s or KILL_AFTER_S,
        )
        if launch.status is None:
            self.outlived_signal = True
            launch.send_signal(signal.SIGKILL, self._scope)
            launch.has_ended(within_s=KILL_AFTER_S)
        return not options.foreground

    def _note_start_error(self, number: int) -> None:
        self.status = NOT_FOUND if number == errno.ENOENT else CANNOT_RUN
        self.reason = f"cannot run {self.argv[0]!r}: {os.strerror(number)}"


def _check(argv: Sequence[str], options: WatchOptions) -> None:
    if not argv:
        raise HangdocError("no command to run")
    words = [*argv, *(f"{name}={value}" for name, value in (options.env or {}).items())]
    if any("\0" in word for word in words):
        raise HangdocError("the command or its environment contains a NUL character")
    if options.cwd is not None and not os.path.isdir(options.cwd):
        raise HangdocError(f"cannot run a command in {options.cwd}: there is no such folder")
    for name in ("timeout_s", "idle_s", "kill_after_s", "grace_s", "max_memory_bytes"):
        if not (getattr(options, name) or 0) >= 0:
            raise HangdocError(f"{name} must not be negative", "None or 0 sets no limit.")


def watch_command(argv: Sequence[str], options: WatchOptions) -> Result:
    """Run a command to its end or its verdict. Safe to call from several threads at once."""
    session = Session(argv, options)
    session.run()
    return session.result()
