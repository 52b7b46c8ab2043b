"""One plain sentence for each edge."""

from hangdoc.diagnose.patience import is_timed, time_left_s
from hangdoc.runtimes.scene import Actor
from hangdoc.runtimes.wait import Holder, Wait


def sentence(actor: Actor, wait: Wait, holder: Holder | None) -> str:
    if wait.sentence:
        return wait.sentence
    left = time_left_s(actor, wait) if is_timed(actor, wait) else None
    deadline = f", for at most {left:.3g} s" if left else ""
    to_end = (
        " to end"
        if wait.via in ("join", "child")
        and "team" not in wait.resource
        and "exits" not in wait.resource
        else ""
    )
    waits = f"{actor.label} waits for {wait.resource}{to_end}{actor.where}{deadline}"
    if holder is None or to_end:
        return f"{waits}."
    who = "it" if holder.actor is actor else holder.actor.label
    hedge = " probably" if wait.inferred else ""
    if wait.via in ("gil", "lock", "runtime"):
        taken = f", taken in {holder.site}" if holder.site else ""
        return (
            f"{waits}; {who}{hedge} holds that{' itself' if holder.actor is actor else ''}{taken}."
        )
    if wait.via == "ipc":
        return f"{waits}; {who} has the other end."
    if wait.via == "work":
        return f"{waits}; only {who} can finish that."
    return f"{waits}; that is{hedge} up to {holder.actor.label}."
