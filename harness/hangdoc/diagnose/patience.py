"""Decides whether a wait will end by itself, and whether it is sure enough for a proof."""

import re
import signal

from hangdoc.runtimes.retries import retries_endlessly
from hangdoc.runtimes.scene import Actor
from hangdoc.runtimes.wait import FAR_S, Wait

_STRAY_WAKEUPS = 3
_SETS_AN_ALARM = re.compile(r"\balarm\((?!0\))|setitimer\([^,]*,[^,]*\)")
_TIMER_SIGNALS = {signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF}


def is_timed(actor: Actor, wait: Wait) -> bool:
    call = actor.thread.syscall
    in_the_call = call is not None and call.timed and not wait.polls and actor.task is None
    return in_the_call or wait.timeout_s is not None


def time_left_s(actor: Actor, wait: Wait) -> float | None:
    call = actor.thread.syscall
    return wait.timeout_s if wait.timeout_s is not None or call is None else call.timeout_s


def _timer_can_interrupt(actor: Actor, wait: Wait) -> bool:
    """A handler can get a thread out of a Python or kernel wait, but not a native mutex."""
    interruptible = (
        actor.awaits is not None or wait.via in ("ipc", "child") or not actor.thread.futex
    )
    return (
        signal.SIGALRM in actor.process.caught_signals
        and interruptible
        and actor is actor.family.main
    )


def _set_an_alarm(actor: Actor) -> bool:
    sources = (actor.snapshot.sources.get(frame.file or "", {}) for frame in actor.user_frames)
    return any(_SETS_AN_ALARM.search(line) for lines in sources for line in lines.values())


def _was_woken(actor: Actor, wait: Wait) -> bool:
    return actor.thread.moved and not wait.polls and actor.task is None


def ends_by_itself(actor: Actor, wait: Wait) -> bool:
    in_a_handler = any(holder.actor is actor for holder in wait.holders)
    if _timer_can_interrupt(actor, wait) and _set_an_alarm(actor) and not in_a_handler:
        return True
    if is_timed(actor, wait):
        retried = wait.timeout_s is None and retries_endlessly(actor)
        return not retried and (time_left_s(actor, wait) or 0) < FAR_S
    # The wait that it was caught in is over, unless it was woken for nothing and went back.
    has_a_timer = not _TIMER_SIGNALS.isdisjoint(actor.process.caught_signals)
    stray = actor.thread.same_wait and (actor.thread.wakeups <= _STRAY_WAKEUPS or has_a_timer)
    return _was_woken(actor, wait) and not stray


def is_certain(actor: Actor, wait: Wait) -> bool:
    """Read rather than inferred, with no deadline, and unchanged between two reads."""
    if wait.inferred or is_timed(actor, wait) or _timer_can_interrupt(actor, wait):
        return False
    if actor.task or actor.snapshot.depth == "core":
        return False  # read once only
    return not (_was_woken(actor, wait) or actor.process.new_threads)
