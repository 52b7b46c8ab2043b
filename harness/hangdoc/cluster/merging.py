"""Joins the snapshots of many runs into one result."""

from dataclasses import dataclass
from pathlib import Path

from hangdoc.cluster.condense import Condenser
from hangdoc.diagnose import diagnose
from hangdoc.errors import HangdocError
from hangdoc.model import Diagnosis, Outcome, Problem, Result, Run, Snapshot
from hangdoc.model.ranks import EXTRA, Rank, Ranks
from hangdoc.store import load_run, runs_in
from hangdoc.store.runs import RUN_FILE

_NAMED_IN_A_NOTE = 3


@dataclass
class _Part:
    result: Result
    snapshot: Snapshot
    ranks: list[Rank]
    taken_at: float

    @property
    def jobs(self) -> set[tuple[str, int]]:
        return {(rank.job, rank.size) for rank in self.ranks}


class Merger:
    """A source that cannot be read is named in `problems`, and the rest still count."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._parts: list[_Part] = []
        self._condenser = Condenser()

    def add_paths(self, paths: list[Path]) -> None:
        """Each is a run, or a folder of runs."""
        for path in dict.fromkeys(run for given in paths for run in _runs_at(given)):
            try:
                self.add(load_run(path), str(path))
            except HangdocError as error:
                self.problems.append(Problem("run", error.cause))

    def add(self, run: Run, source: str) -> None:
        results = [result for result in run.results if result.snapshots]
        if len(results) > 1:
            cause = f"{source}: has {len(results)} results, of which only the last was merged"
            self.problems.append(Problem("run", cause))
        for result in results[-1:]:
            snapshots, result.snapshots, result.diagnosis = result.snapshots, [], None
            result.output_tail = ""
            for snapshot in snapshots:
                facts = snapshot.extra(EXTRA, Ranks) or Ranks([])
                self._condenser.condense(snapshot, facts.ranks)
                self._parts.append(_Part(result, snapshot, facts.ranks, facts.taken_at))

    @property
    def has_snapshots(self) -> bool:
        return any(part.snapshot.processes or part.snapshot.crash for part in self._parts)

    def result(self) -> Result:
        parts = self._latest_job()
        snapshots = [part.snapshot for part in parts]
        snapshots[0].problems[:0] = _in_brief(self.problems)
        try:
            diagnosis = diagnose(snapshots)
        except Exception as fault:  # the schema cannot tell whether a file's facts fit together
            raise HangdocError(
                f"these snapshots cannot be diagnosed together: {fault!r}",
                "If no file was edited or damaged, please report this with the files attached.",
            ) from fault
        results = [part.result for part in parts]
        first = next((part.result for part in parts if part.snapshot.processes), results[0])
        knots = {knot.signature: knot for result in results for knot in result.side_knots}
        return Result(
            name=first.name,
            backend=None,
            variant=None,
            outcome=_outcome(diagnosis, results),
            elapsed_s=max(part.snapshot.elapsed_s or part.result.elapsed_s for part in parts),
            diagnosis=diagnosis,
            command=first.command,
            side_knots=list(knots.values()),
            snapshots=snapshots,
        )

    def _latest_job(self) -> list[_Part]:
        """A shared folder collects the runs of one job after another. In the order of ranks."""
        parts = sorted(self._parts, key=lambda part: part.taken_at)
        jobs = next((p.jobs for p in reversed(parts) if p.snapshot.processes and p.ranks), set())
        latest: dict[object, _Part] = {}
        for part in parts:
            snapshot = part.snapshot
            if not part.ranks:
                latest[snapshot.host, snapshot.root_pid] = part
            elif not jobs or part.jobs & jobs:
                latest[min((rank.job, rank.size, rank.rank) for rank in part.ranks)] = part
        if left_out := len(parts) - len(latest):
            cause = f"{left_out:,} of the snapshots are repeats, or belong to another job"
            self.problems.append(Problem("job", cause, next_step="The latest job was merged."))
        return sorted(latest.values(), key=lambda p: min((r.rank for r in p.ranks), default=0))


def _runs_at(path: Path) -> list[Path]:
    if not path.is_dir() or (path / RUN_FILE).exists():
        return [path]
    return [*runs_in(path), *sorted(path.glob("*.json")), *sorted(path.glob("*.json.gz"))] or [path]


def _in_brief(problems: list[Problem]) -> list[Problem]:
    """Few enough that all stand in the diagnosis's notes."""
    runs = [problem for problem in problems if problem.collector == "run"]
    brief = [p for p in problems if p.collector != "run"] + runs[:_NAMED_IN_A_NOTE]
    if len(runs) > _NAMED_IN_A_NOTE:
        brief.append(Problem("run", f"{len(runs) - _NAMED_IN_A_NOTE:,} more runs"))
    return brief


def _outcome(diagnosis: Diagnosis, results: list[Result]) -> Outcome:
    if diagnosis.kind == "crash":
        return "crash"
    inconclusive = diagnosis.kind in ("slow", "undetermined")
    return "ok" if inconclusive and all(r.outcome != "hang" for r in results) else "hang"
