"""Once flags and C++ static guards, which record no owner."""

from hangdoc.model import Futex
from hangdoc.runtimes.abandonment import abandoned
from hangdoc.runtimes.scene import Actor
from hangdoc.runtimes.wait import Holder, Wait

_ONCE_ADVICE = (
    "Do not let a one-time initializer wait for anything that needs its result: finish it before "
    "other threads start, or move the wait out of it."
)


def initializer_wait(actor: Actor, futex: Futex) -> Wait:
    """The holder of a once flag or static guard is whoever is inside the initializer."""
    symbol = futex.symbol or "a one-time initializer"
    resource = symbol.replace("guard variable for ", "the initializer of ")
    caller = actor.site.function if actor.site else None

    def is_inside(other: Actor) -> bool:
        waiting = other.thread.futex is not None and other.thread.futex.address == futex.address
        calls = sum(frame.function == caller for frame in other.user_frames)
        return caller is not None and calls > waiting

    threads = actor.family.threads[:256]
    mentioned = [other for other in threads if other.thread.tid in futex.mentioned_by]
    inside = [other for other in threads if is_inside(other)]
    holders = [other for other in inside if other in mentioned] or inside or mentioned
    wait = Wait(
        resource,
        "lock",
        [Holder(other) for other in holders],
        any_holder=True,
        inferred=True,
        advice=_ONCE_ADVICE,
    )
    if not holders:
        wait.signallers = [actor.family.threads]
        if actor.process.forked:
            wait.cause = abandoned(actor, resource)
        elif len(threads) == 1:
            wait.holders = [Holder(actor)]
    return wait
