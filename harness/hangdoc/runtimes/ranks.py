"""Jobs of many ranks: a rank in a collective or a receive waits for those that are not in it."""

import re
from itertools import pairwise

from hangdoc.model import Diagnosis
from hangdoc.runtimes import activity, torch_distributed
from hangdoc.runtimes.rank_calls import Operation
from hangdoc.runtimes.rank_jobs import Job, Member, ancestors, jobs, member_of, own_frames
from hangdoc.runtimes.rank_standoff import Party, standoff
from hangdoc.runtimes.rank_story import retell
from hangdoc.runtimes.rank_words import call_named, capitalized, ranks_named
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

# Before CUDA's rules: a rank that waits for its GPU may be waiting for NCCL.
ORDER = Order.LIBRARY - 5

_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun|orted|prte|prted|prterun|hydra_pmi_proxy)\b")
_WAITS_FOR_A_CHILD = ("wait4", "waitid")
_MPI_HELPER = re.compile(r"lib(open-pal|pmix|ucs|fabric|mpi)")


def prepare(scene: Scene) -> None:
    for job in jobs(scene):
        for member in job.members.values():
            family = member.actor.family
            host = f" on {family.snapshot.host}" if len(job.hosts) > 1 else ""
            for actor in (*family.threads, *family.tasks):
                own = actor.label.partition(f" of {family.label}")[0]
                whole = f"rank {member.rank}{host}"
                actor.label = whole if actor is family.main else f"{own} of {whole}"


def amend(diagnosis: Diagnosis, scene: Scene) -> None:
    for job in jobs(scene):
        retell(diagnosis, standoff(job, scene), scene)


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if actor.task or not jobs(scene):
        return None
    if (found := member_of(actor.family, scene)) is None:
        return _launchers_wait(actor, scene)
    job, member = found
    if operation := member.operations.get(actor):
        if not member.waits:
            wait = _passing(f"{operation.name} to finish")
            summary = f"{actor.label} is moving: it was caught in {operation.name}{actor.where}."
            wait.outlook = Cause("slow", summary, "Give it a longer budget.", identity="")
            return wait
        return _wait_in_call(actor, operation, member, job, scene)
    if torch_distributed.is_helper(actor) or _helps_mpi(actor):
        return _idle()
    straggles = actor is member.actor and actor.is_busy and standoff(job, scene).parties
    return _passing("its computation to end") if straggles and _computes(actor, scene) else None


def _passing(resource: str) -> Wait:
    return Wait(resource, "time", polls=True, inferred=True, timeout_s=0.0)


def _idle() -> Wait:
    """These threads keep waking, but end nobody's wait of their own accord."""
    return Wait("work", "condition", polls=True, inferred=True, idle=True)


def _helps_mpi(actor: Actor) -> bool:
    if actor.user_frames or actor.activity or actor is actor.family.main:
        return False
    return any(_MPI_HELPER.match(frame.module_name) for frame in actor.frames)


def _computes(actor: Actor, scene: Scene) -> bool:
    """A late rank is blamed for spinning only where that is plain."""
    wait = activity.explain(actor, scene)
    in_a_library = any(
        "-packages/" in (frame.module or "") for sample in actor.thread.samples for frame in sample
    )
    return wait is not None and (
        in_a_library or not wait.cause or wait.cause.confidence != "likely"
    )


def _launched(scene: Scene) -> dict[Family, list[Holder]]:
    """For each process above a rank, the children that lead to ranks."""
    below: dict[Family, dict[Family, None]] = {}
    for job in jobs(scene):
        for actor in (*(member.actor for member in job.members.values()), *job.unnumbered):
            line = [actor.family, *ancestors(actor.family, scene)]
            for child, parent in pairwise(line):
                below.setdefault(parent, {})[child] = None
    return {top: [Holder(f.main) for f in found if f.main] for top, found in below.items()}


def _launchers_wait(actor: Actor, scene: Scene) -> Wait | None:
    """torchrun and mpirun poll, and listen to much else, but they end only with their ranks."""
    holders = scene.once("launched", lambda: _launched(scene)).get(actor.family)
    main = actor.family.main
    if not holders or main is None:
        return None
    call = main.thread.syscall
    if call and call.name in _WAITS_FOR_A_CHILD and not main.thread.moved:
        return None
    joins = any(
        (f.file or "").endswith("/torch/multiprocessing/spawn.py") for f in main.library_top
    )
    is_launcher = _LAUNCHER.match(actor.process.name) or not own_frames(main)
    if actor is main and (joins or is_launcher):
        return Wait("its ranks", "child", holders, polls=True, inferred=True)
    return _idle() if is_launcher else None


def _wait_in_call(
    actor: Actor, operation: Operation, member: Member, job: Job, scene: Scene
) -> Wait:
    party = standoff(job, scene).party_of[member.rank]
    call = call_named(operation)
    wait = Wait(
        call,
        "collective",
        scene.once(("holders", party), lambda: [Holder(holder) for holder in party.holders]),
        # Where the members are not known, any of those blamed may be no member.
        any_holder=party.reason != "absent" or not operation.group or bool(job.unnumbered),
        inferred=True,
        polls=True,
        timeout_s=operation.timeout_s,
        sentence=f"{actor.label} waits in {call}{actor.where}.",
    )
    if party.reason == "gone":
        wait.cause = scene.once(("cause", party), lambda: _abandoned(party, job))
        wait.signallers = [job.may_yet_join] if operation.role == "setup" else []
    elif party.reason == "unseen":
        wait.cause = scene.once(("cause", party), lambda: _unseen(party))
    elif party.reason == "nobody":
        _wait_for_each_other(wait, member, party, job)
    if operation.role in ("send", "receive", "wait", "store"):
        wait.signallers = [scene.once(("senders", job), lambda: _side_threads(job))]
    if operation.role == "store":  # which the launcher may write to as well
        above = [f.main for f in ancestors(actor.family, scene) if f.main and own_frames(f.main)]
        wait.signallers = [*wait.signallers, above]
    return wait


def _side_threads(job: Job) -> list[Actor]:
    """Another thread of the peer's may be the one that answers."""
    return [
        actor
        for member in job.members.values()
        for actor in member.actor.family.threads
        if actor.user_frames
        and actor not in member.operations
        and actor is not member.actor
        and not (actor.activity and actor.activity.daemon)
    ]


def _abandoned(party: Party, job: Job) -> Cause:
    statuses = {job.gone[rank] for rank in party.awaited}
    who, several = ranks_named(party.awaited), len(party.awaited) > 1
    fate = "exited"
    if len(statuses) == 1 and None not in statuses:
        fate += f" with status {statuses.pop()}"
    elif party.operation.role == "setup":
        fate += " or failed to start"
    return Cause(
        "abandoned-lock",
        f"{capitalized(who)} {'have' if several else 'has'} {fate}, and will never come.",
        f"Read the output of {who} for why. A rank that fails or runs out of work must not leave "
        "alone: abort the whole job, or keep it in every collective until all are done.",
    )


def _unseen(party: Party) -> Cause:
    return Cause(
        "undetermined",
        f"That may need {ranks_named(party.awaited)}, of which there is no snapshot.",
        "Look at all ranks together: `hangdoc merge` on the runs that they saved, or "
        "`hangdoc attach --hosts`.",
        "unknown",
    )


def _wait_for_each_other(wait: Wait, member: Member, party: Party, job: Job) -> None:
    operation, on_gpu = party.operation, "nccl" in (member.facts.library or "")
    # On one host nothing can be under way unseen, so the calls' arguments must differ.
    must_differ = operation.role != "setup" and len(job.hosts) == 1 and not on_gpu
    other = next((m for m in party.members[:2] if m is not member), None)
    if other and (must_differ or operation.role in ("send", "receive")):
        wait.holders = [Holder(other.actor)]
        return
    wait.cause = Cause(
        "undetermined",
        "Every rank that it needs is in the same call, so none is the odd one out.",
        "Check that the hosts reach each other on the interface in use, and that all ranks pass "
        "the same addresses, sizes and root. A large transfer looks the same: give it more time.",
        "unknown",
    )
