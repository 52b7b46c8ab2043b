"""OpenMP teams, in GNU's and LLVM's runtimes. Their threads may spin or sleep as they wait."""

import re

from hangdoc.runtimes.ownerless import guess_holder
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

ORDER = Order.LIBRARY

_RUNTIME = re.compile(r"lib(gomp|omp|iomp5)[.-]")
_LOCK = re.compile(r"critical|omp_set_(nest_)?lock")


def _waits_in_runtime(actor: Actor) -> bool:
    stacks = [actor.frames, *actor.thread.samples]
    tops = (
        next((f for f in stack if not f.module_name.startswith("libc.")), None) for stack in stacks
    )
    return all(top is not None and _RUNTIME.match(top.module_name) for top in tops)


def _in_a_team(actor: Actor) -> bool:
    return any(_RUNTIME.match(frame.module_name) for frame in actor.frames)


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if actor.task or not _waits_in_runtime(actor):
        return None
    family = actor.family
    if actor.thread.moved and not actor.thread.samples:
        return None
    # libgomp's lock functions jump to an unnamed one, which sleeps on -1.
    if actor.inside(_LOCK) or (actor.thread.futex and actor.thread.futex.expected == 0xFFFFFFFF):
        wait = guess_holder(actor, "an OpenMP lock or critical section", scene)
        wait.polls = True
        return wait
    team = scene.once(("openmp", family), lambda: [a for a in family.threads if _in_a_team(a)])
    wait = Wait("the rest of its OpenMP team", "join", polls=True, inferred=True)
    if not actor.user_frames and actor is not family.main:
        wait.via, wait.signallers, wait.idle = "condition", [family.threads], True
    elif team == [actor] and actor.process.forked:
        wait.cause = Cause(
            "abandoned-lock",
            f"{actor.label} waits for its OpenMP team{actor.where}.\n"
            "The parent used OpenMP before it forked, and a fork does not copy the team's threads.",
            "Use the spawn or forkserver start method, or fork before the first parallel region. "
            "OMP_NUM_THREADS=1 also avoids it.",
        )
    else:
        wait.holders = scene.once(
            ("openmp stragglers", family),
            lambda: [Holder(o) for o in team if not _waits_in_runtime(o) or o.inside(_LOCK)],
        )
        if not wait.holders:
            wait.via, wait.signallers = "condition", [family.threads]
            wait.advice = (
                "Every thread of a team must meet the same barriers: move this one out of the "
                "branch."
            )
    return wait
