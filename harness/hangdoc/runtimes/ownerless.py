"""Infers the holder of a native lock that records none: a read lock, Rust's, libc's own."""

import re

from hangdoc.model import Frame
from hangdoc.model.frame import SIGNAL_FRAME
from hangdoc.runtimes.abandonment import abandoned
from hangdoc.runtimes.bystanders import workers
from hangdoc.runtimes.scene import Actor, Scene, source_line
from hangdoc.runtimes.wait import Holder, Wait

_TAKES = re.compile(
    r"\.(lock|read|write|lock_shared)\(\)|_(rd|wr)lock\(|\b(shared|unique|scoped)_lock\b"
    r"|\block_guard\b|omp_set_lock|omp critical"
)
_GIVES_BACK = re.compile(r"unlock|\bdrop\(|omp_unset_lock")
_FUNCTION_START = re.compile(r"^[^\s#].*[({]|^\}|\bfn \w+")
_LINES_SEARCHED = 12
_SIGNAL_ADVICE = (
    "A signal handler may call only async-signal-safe functions (see signal-safety(7)): set a "
    "flag or write to a pipe there, and do the work in the main loop."
)


def _taken_above(actor: Actor, frame: Frame) -> Frame | None:
    for up in range(1, _LINES_SEARCHED + 1):
        text = source_line(actor, frame, -up)
        if _GIVES_BACK.search(text) or _FUNCTION_START.search(text):
            break
        if _TAKES.search(text):
            return Frame(frame.function, frame.file, (frame.line or 0) - up, module=frame.module)
    return None


def _taken_in_source(actor: Actor) -> Frame | None:
    native = (frame for frame in actor.user_frames if frame.language == "native")
    return next(filter(None, (_taken_above(actor, frame) for frame in native)), None)


def _may_have_taken(actor: Actor) -> bool:
    def starts_nearby(frame: Frame) -> bool:
        above = (source_line(actor, frame, -up) for up in range(_LINES_SEARCHED + 1))
        return any(_FUNCTION_START.search(text) or "spawn(" in text for text in above)

    readable = actor.user_frames and all(map(starts_nearby, actor.user_frames))
    return not readable or actor.is_busy or _taken_in_source(actor) is not None


def interrupted_in_library(actor: Actor) -> Wait | None:
    """A signal handler that blocks in the library that the signal interrupted."""
    frames = actor.frames
    for index, frame in enumerate(frames[:-1]):
        if frame.function == SIGNAL_FRAME and frames[index + 1].module == frames[0].module:
            below = next((f for f in frames[index + 1 :] if f in actor.user_frames), None)
            return Wait("", "lock", [Holder(actor, below)], inferred=True, advice=_SIGNAL_ADVICE)
    return None


def guess_holder(actor: Actor, resource: str, scene: Scene, in_libc: bool = False) -> Wait:
    family, futex = actor.family, actor.thread.futex
    if wait := interrupted_in_library(actor):
        wait.resource = resource
        return wait
    candidates = workers(family, scene)
    if in_libc and len(family.threads) == 1 and actor.process.forked:
        return Wait(resource, "lock", inferred=True, cause=abandoned(actor, resource))
    by_source = scene.once(
        ("lock takers", family),
        lambda: [Holder(other, site) for other in candidates if (site := _taken_in_source(other))],
    )
    by_stack = [
        other for tid in (futex.mentioned_by if futex else ()) if (other := family.thread(tid))
    ]
    holders = [] if in_libc else by_source[:16]
    holders = holders or [Holder(other) for other in by_stack]
    # Someone else, if anyone else fits: two waiters that each took a lock are a cycle.
    holders = [holder for holder in holders if holder.actor is not actor] or holders
    wait = Wait(resource, "lock", holders, any_holder=True, signallers=[candidates], inferred=True)
    if by_source and not in_libc:
        # A thread whose source shows that it took no lock, such as a heartbeat, cannot let go.
        takers = scene.once(
            ("possible takers", family), lambda: [o for o in candidates if _may_have_taken(o)]
        )
        wait.signallers = [takers, by_stack]
    if not holders:
        if actor.process.forked or (
            in_libc and len(family.threads) == 1 and not actor.user_frames[1:]
        ):
            wait.cause = abandoned(actor, resource)
        else:
            others = [o for o in candidates[:17] if o is not actor and o.user_frames]
            wait.holders = [Holder(other) for other in others or [actor]]
    return wait
