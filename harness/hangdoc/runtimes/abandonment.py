"""The wording for a lock whose holder is gone."""

from hangdoc.model import Confidence, Frame
from hangdoc.runtimes.scene import Actor
from hangdoc.runtimes.wait import Cause

AFTER_FORK = (
    "Do not fork while other threads run: use the spawn or forkserver start method, or exec "
    "straight away. Otherwise take the lock before the fork and release it on both sides "
    "(pthread_atfork, os.register_at_fork)."
)


def abandoned(
    actor: Actor, lock: str, confidence: Confidence = "likely", taken_at: Frame | None = None
) -> Cause:
    waits = f"{actor.label} waits for {lock}{actor.where}."
    if actor.process.forked:
        why = (
            "It was most likely held when this process was forked, and a fork does not copy the "
            "holder."
        )
        advice = AFTER_FORK
    else:
        why = "No live thread holds it: its holder ended, or moved on, without releasing it."
        advice = (
            f"Release {lock} on every path, errors and thread exit included: use `with`, "
            "a scope guard, or pthread_cleanup_push."
        )
    return Cause(
        "abandoned-lock", f"{waits}\n{why}", advice, confidence, [taken_at] if taken_at else []
    )
