"""Passes the signals that the watchdog gets on to the commands that it runs, each one once."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hangdoc.watchdog.launch import Launch

_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGCONT}
_FORWARDED = _ENDING | _JOB_CONTROL | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_NEVER_FORWARDED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGPIPE}
_FROM_THE_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_SENT_BY_THE_KERNEL = 0x80
_WAKE_UP = signal.SIGRTMAX


class Forwarder:
    """For the main thread of a process that has no other thread yet.

    As with timeout(1), the signal that would end a hung command is passed on too.
    """

    def __init__(self, ending_signal: int = signal.SIGTERM) -> None:
        self.interrupted_by: int | None = None  # the last signal that asked for an end
        wanted = {*_FORWARDED, signal.SIGWINCH, ending_signal} - _NEVER_FORWARDED
        self._signals = {
            n for n in wanted & signal.valid_signals() if signal.getsignal(n) != signal.SIG_IGN
        }
        self._scopes: dict[Launch, str] = {}
        self._missed: list[int] = []  # sent while there was no command to get them
        self._lock = threading.Lock()

    @contextmanager
    def holding_signals(self) -> Iterator[None]:
        """Blocked signals can be taken with their sender, which a handler is not told."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._signals, _WAKE_UP})
        try:
            thread = threading.Thread(target=self._listen, name="hangdoc-signals", daemon=True)
            thread.start()
            try:
                yield
            finally:
                signal.pthread_kill(thread.ident or 0, _WAKE_UP)
                thread.join()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    @contextmanager
    def admitting(self, launch: "Launch", scope: str) -> Iterator[None]:
        """Around the order to start a command, so that no stop falls between and misses it."""
        with self._lock:
            yield
            self._scopes[launch] = scope
            for number in {*self._missed, self.interrupted_by or 0} - {0}:
                launch.send_signal(number, scope)
            self._missed.clear()

    def dismiss(self, launch: "Launch") -> None:
        with self._lock:
            self._scopes.pop(launch, None)

    def _listen(self) -> None:
        while True:
            sent = signal.sigwaitinfo({*self._signals, _WAKE_UP})
            if sent.si_signo == _WAKE_UP and sent.si_pid == os.getpid():
                return
            typed = sent.si_code == _SENT_BY_THE_KERNEL and sent.si_signo in _FROM_THE_TERMINAL
            # Our own stop is made pending at once, so that an early `fg` cancels it.
            if sent.si_signo == signal.SIGTSTP and signal.SIGCONT not in signal.sigpending():
                signal.raise_signal(signal.SIGTSTP)
            with self._lock:
                self._forward(sent.si_signo, typed)
                if sent.si_signo == signal.SIGTSTP:
                    _suspend()
                    self._forward(signal.SIGCONT, typed=False)

    def _forward(self, number: int, typed: bool) -> None:
        if number in _ENDING:
            self.interrupted_by = number
        elif not self._scopes and number not in _JOB_CONTROL:
            self._missed.append(number)
        for launch, scope in self._scopes.items():
            # A terminal signals its whole foreground group, and so does a shell's `fg`.
            if launch.group == "shared" and (typed or number in _JOB_CONTROL):
                continue
            launch.send_signal(number, scope)
            if number in _ENDING and scope == "group":
                launch.send_signal(signal.SIGCONT, scope)  # or a stopped one would not end


def _suspend() -> None:
    """Returns once we are continued, or at once where the kernel knows that nobody would."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
