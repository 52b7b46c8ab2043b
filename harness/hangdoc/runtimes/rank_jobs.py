"""Sorts processes into jobs: which is which rank, and what became of those that are missing."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from hangdoc.model import Frame, OpenFile
from hangdoc.model.ranks import Rank, ranks_in
from hangdoc.runtimes import mpi, torch_distributed
from hangdoc.runtimes.rank_calls import Operation
from hangdoc.runtimes.scene import Actor, Family, Scene

_LOOPBACK = ("127.", "[::1]")
_INTERNET_ADDRESS = re.compile(r"[\d.]+:\d+$|\[[\da-f:]+\]:\d+$")


@dataclass(eq=False)
class Member:
    """A rank, and the thread that speaks for it: one that is in a call, or else its main thread."""

    rank: int
    actor: Actor
    facts: Rank
    operations: dict[Actor, Operation]
    is_guessed: bool = False  # known only by its place in the tree

    @property
    def operation(self) -> Operation | None:
        return self.operations.get(self.actor)

    @property
    def waits(self) -> bool:
        return bool(self.operations) and all(op.still for op in self.operations.values())


@dataclass(eq=False)
class Job:
    size: int
    members: dict[int, Member] = field(default_factory=dict)  # in the order of their ranks
    gone: dict[int, int | None] = field(default_factory=dict)  # with the exit status, if known
    unnumbered: list[Actor] = field(default_factory=list)  # each may be one of the missing ranks
    may_yet_join: list[Actor] = field(default_factory=list)  # could start or become one of `gone`

    @cached_property
    def hosts(self) -> set[str]:
        return {member.actor.snapshot.host for member in self.members.values()}

    @cached_property
    def unseen(self) -> list[int]:
        known = self.members.keys() | self.gone.keys()
        return [] if self.unnumbered else [r for r in range(self.size) if r not in known]


def jobs(scene: Scene) -> list[Job]:
    return scene.once("jobs", lambda: _find_jobs(scene))


def member_of(family: Family, scene: Scene) -> tuple[Job, Member] | None:
    def index() -> dict[Family, tuple[Job, Member]]:
        return {m.actor.family: (job, m) for job in jobs(scene) for m in job.members.values()}

    return scene.once("members", index).get(family)


def own_frames(actor: Actor) -> list[Frame]:
    """The user's, less the `python -c` line with which multiprocessing starts its processes."""
    frames = actor.user_frames
    spawned = any(word.startswith("from multiprocessing.") for word in actor.process.argv)
    return frames[:-1] if spawned and frames and frames[-1].file == "<string>" else frames


def ancestors(family: Family, scene: Scene) -> list[Family]:
    """Nearest first."""
    line = [family]
    while (parent := scene.relative(line[-1], line[-1].process.ppid)) and parent not in line:
        line.append(parent)
    return line[1:]


def operations_of(family: Family, facts: Rank, scene: Scene) -> dict[Actor, Operation]:
    calls, main = {call.tid: call for call in facts.calls}, family.main
    operations = {}
    for actor in family.threads:
        if torch_distributed.is_helper(actor):
            continue
        if actor is main or actor.activity or actor.user_frames:
            call = calls.get(actor.thread.tid)
            if found := (
                torch_distributed.operation(actor, call, facts.library or "", scene)
                or mpi.operation(actor, call)
            ):
                operations[actor] = found
    return operations


def _member(family: Family, facts: Rank, scene: Scene) -> Member:
    operations = operations_of(family, facts, scene)
    actor = family.main if family.main in operations else next(iter(operations), family.main)
    return Member(facts.rank, actor or family.threads[0], facts, operations)


def _claims(claimed: dict[Family, Rank], scene: Scene) -> list[tuple[int, Member]]:
    """One process for each rank, with a number that tells apart two jobs that look alike.

    Wrappers and forked workers share a rank's variables, and a launcher may itself be a task of
    an outer launcher.
    """
    joined = {(rank.job, rank.size) for rank in claimed.values() if rank.library}
    outer: set[tuple[str, int]] = set()
    rivals: dict[Family, list[Member]] = {}
    for family, rank in claimed.items():
        top = family
        for other in filter(claimed.__contains__, ancestors(family, scene)):
            above = claimed[other]
            if (above.job, above.size) != (rank.job, rank.size):
                outer.add((above.job, above.size))
            elif above.rank == rank.rank:
                top = other
        rivals.setdefault(top, []).append(_member(family, rank, scene))
    chosen = {
        top: max(found, key=lambda m: (bool(m.operations), bool(m.facts.library)))
        for top, found in rivals.items()
        if (claimed[top].job, claimed[top].size) not in outer - joined
    }
    counts = Counter((claimed[top].job, claimed[top].size, m.rank) for top, m in chosen.items())
    alike = max(counts.values(), default=0) > 1
    return [(top.process.ppid if alike else 0, member) for top, member in chosen.items()]


def _find_jobs(scene: Scene) -> list[Job]:
    found: dict[tuple[str, int, int], Job] = {}
    forks: set[Family] = set()
    trees = {family.snapshot_index: scene.tree(family) for family in scene.families}
    for index, snapshot in enumerate(scene.snapshots):
        recorded = ranks_in(snapshot).ranks
        for rank in recorded:
            if rank.exit_status is not None:
                job = found.setdefault((rank.job, rank.size, 0), Job(rank.size))
                job.gone[rank.rank] = rank.exit_status
        by_pid = {rank.pid: rank for rank in recorded}
        claimed = {
            f: r for f in trees.get(index, []) if f.main and (r := by_pid.get(f.process.pid))
        }
        for family, rank in list(claimed.items()):
            if torch_distributed.is_a_ranks_fork(family, rank.library or ""):
                forks.add(family)
                del claimed[family]
        for twin, member in _claims(claimed, scene):
            key = (member.facts.job, member.facts.size, twin)
            found.setdefault(key, Job(member.facts.size)).members[member.rank] = member
    every = [job for job in found.values() if job.members and job.size > 1]
    taken = {member.actor.family for job in every for member in job.members.values()}
    taken |= forks
    for job in every:
        _account_for_missing(job, taken, scene)
        job.members = dict(sorted(job.members.items()))
    return every


def _account_for_missing(job: Job, taken: set[Family], scene: Scene) -> None:
    missing = [r for r in range(job.size) if r not in job.members and r not in job.gone]
    if not missing:
        return
    members = list(job.members.values())
    families = [member.actor.family for member in members]
    parents = list(dict.fromkeys(a for f in families for a in ancestors(f, scene)[:1]))
    kin = dict.fromkeys(c for f in (*parents, *_spawners(families)) for c in scene.children(f))
    others = [family.main for family in kin if family not in taken and family.main]
    entries = {(f.function, f.file) for member in members for f in own_frames(member.actor)}
    alike = sorted((a for a in others if _looks_like(a, entries)), key=lambda a: a.process.pid)
    if len(alike) == len(missing):
        for rank, actor in zip(missing, alike, strict=True):
            member = _member(actor.family, Rank(actor.process.pid, rank, job.size), scene)
            job.members[rank], member.is_guessed = member, True
    elif alike:
        job.unnumbered = alike
    elif _started_all(members, parents, len(missing), scene):
        job.gone |= dict.fromkeys(missing)
        if not any(member.facts.local_size for member in members):
            starters = [parent.main for parent in parents if parent.main and parent not in taken]
            job.may_yet_join = [a for a in (*others, *starters) if own_frames(a)]


def _is_spawned(family: Family) -> bool:
    frames = family.main.frames if family.main else []
    return any((frame.file or "").endswith("/multiprocessing/process.py") for frame in frames)


def _spawners(families: list[Family]) -> list[Family]:
    """A script may start the other ranks and then be one itself."""
    return families if len(families) == 1 and not _is_spawned(families[0]) else []


def _looks_like(actor: Actor, entries: set[tuple[str | None, str | None]]) -> bool:
    """Whether it began in a function that the ranks run too, or is still starting up."""
    if not (frames := own_frames(actor)):
        return actor.is_busy and actor.process.python is not None
    entry = frames[-1]
    importing = entry.function == "<module>" and any(entry.file == file for _, file in entries)
    return importing or (entry.function, entry.file) in entries


def _started_all(members: list[Member], parents: list[Family], missing: int, scene: Scene) -> bool:
    """Whether the missing ranks would be in a snapshot if they were alive."""
    seen = Counter(member.actor.family.snapshot_index for member in members)
    local_sizes = {
        member.actor.family.snapshot_index: member.facts.local_size
        for member in members
        if member.facts.local_size
    }
    if local_sizes:
        # A rank's own watchdog sees no launcher, and at most a wrapper that is that rank too.
        launched = {p.snapshot_index for p in parents if not _is_placed(p)}
        short = (size - seen[index] for index, size in local_sizes.items() if index in launched)
        return sum(short) == missing
    first = members[0].actor.family
    has_zombie = any(family.main is None for family in scene.tree(first))
    if len(scene.snapshots) > 1 or not (has_zombie or parents):
        return False
    own = {file.id for family in scene.tree(first) for file in family.process.files}
    files = (file for member in members for file in member.actor.process.files)
    together = has_zombie or len(members) > 1 or _is_spawned(first)
    return together and not any(_leads_outside(file, own) for file in files)


def _is_placed(family: Family) -> bool:
    return any(
        r.pid == family.process.pid and r.local_size for r in ranks_in(family.snapshot).ranks
    )


def _leads_outside(file: OpenFile, own: set[str]) -> bool:
    if file.listening or not _INTERNET_ADDRESS.match(address := file.address or ""):
        return False
    return file.peer_id not in own if file.peer_id else not address.startswith(_LOOPBACK)
