"""Folds the stacks of a job's ranks into one tree, labelled with sets of ranks, odd ones first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from hangdoc.model import Result
from hangdoc.model.ranks import EXTRA
from hangdoc.report.safe import one_line
from hangdoc.runtimes.rank_jobs import Job, Member, jobs, own_frames
from hangdoc.runtimes.rank_words import call_named, rank_set
from hangdoc.runtimes.scene import Scene

_MOST_LINES = 60
_FRAMES_AT_EACH_END = 8
_WIDEST_LABEL = 24


@dataclass
class _Branch:
    ranks: list[int] = field(default_factory=list)
    branches: dict[str, "_Branch"] = field(default_factory=dict)

    def add(self, rank: int, path: list[str]) -> None:
        branch = self
        for step in path:
            branch = branch.branches.get(step) or branch.branches.setdefault(step, _Branch())
            branch.ranks.append(rank)

    def rows(self, depth: int = 0) -> Iterator[tuple[str, str]]:
        """A stretch that the same ranks share is labelled once, and indented only at a fork."""
        for step, branch in sorted(self.branches.items(), key=lambda item: len(item[1].ranks)):
            same = len(branch.ranks) == len(self.ranks)
            inner = depth + (bool(self.ranks) and not same)
            yield "" if same else rank_set(branch.ranks), "  " * inner + step
            yield from branch.rows(inner)


def _path(member: Member) -> list[str]:
    """The user's frames, outermost first, and then what they called."""
    actor = member.actor
    steps = [str(frame) for frame in reversed(own_frames(actor))]
    if len(steps) > 2 * _FRAMES_AT_EACH_END:
        steps[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = ["..."]
    if member.operation:
        return [*steps, call_named(member.operation, with_peer=False)]
    call = actor.thread.syscall
    return [*steps, "(running)" if actor.is_busy or call is None else f"(asleep in {call.name})"]


def _tree(job: Job) -> _Branch:
    root = _Branch()
    for rank in job.gone:
        root.add(rank, ["(exited)"])
    for rank in job.unseen:
        root.add(rank, ["(no snapshot)"])
    for rank, member in job.members.items():
        root.add(rank, _path(member))
    return root


def rank_tree(result: Result) -> list[str]:
    """Its lines. There are none unless the result has at least two ranks of a job."""
    if not any(EXTRA in snapshot.extras for snapshot in result.snapshots):
        return []
    found = [job for job in jobs(Scene(result.snapshots)) if len(job.members) > 1]
    every = (row for job in found for row in _tree(job).rows())
    rows = list(islice(every, _MOST_LINES))
    width = min(_WIDEST_LABEL, max((len(label) for label, _ in rows), default=0))
    lines = [one_line(f"{label:>{width}}  {step}") for label, step in rows]
    return lines + (["... more in the saved run"] if next(every, None) else [])
