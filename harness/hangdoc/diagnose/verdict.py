"""Chooses what to report: first what can never pass, then what may, then that it is slow."""

from collections.abc import Sequence

from hangdoc.diagnose.crash import find_crash
from hangdoc.diagnose.findings import (
    Finding,
    find_knot,
    find_lost_wakeup,
    find_passing,
    find_stranger,
)
from hangdoc.diagnose.graph import PASSING_KINDS, Graph, path_to
from hangdoc.diagnose.progress import describe_progress
from hangdoc.diagnose.registry import Runtimes
from hangdoc.diagnose.writing import write_up
from hangdoc.model import Diagnosis, Snapshot
from hangdoc.runtimes.scene import Actor, Scene

_BURNS_TIME = [kind for kind in PASSING_KINDS if kind != "external-wait"]


def _search(
    scene: Scene, graph: Graph, runtimes: Runtimes
) -> tuple[Finding, dict[Actor, Actor | None]]:
    mains = scene.mains
    stuck_mains = [main for main in mains if main not in graph.moving]
    direct = graph.reachable(mains, by_signal=False)
    behind = graph.reachable(stuck_mains, by_signal=True, within=set(graph.actors) - graph.moving)
    finding = (
        find_knot(graph, behind)
        or find_knot(graph, graph.actors)
        or find_stranger(graph, direct)
        or find_passing(graph, (a for a in behind if a in direct))
        or find_passing(graph, behind)
        or find_lost_wakeup(graph, behind if graph.knotted.issuperset(stuck_mains) else ())
        # Behind a wait with a deadline, or a poll, only what burns time is worth a verdict.
        or find_passing(graph, direct, _BURNS_TIME)
        or find_passing(
            graph, () if any(main.is_busy for main in mains) else graph.actors, _BURNS_TIME[:2]
        )
    )
    inconclusive = finding is None or finding.cause.kind == "lost-wakeup"
    if inconclusive and (stuck_mains or not mains) and (hidden := runtimes.hidden_cause()):
        finding = Finding(hidden, finding.core if finding else stuck_mains, tells_core=True)
    return finding or describe_progress(scene, graph), direct | behind


def diagnose(snapshots: Sequence[Snapshot]) -> Diagnosis:
    scene = Scene(snapshots)
    runtimes = Runtimes(scene)
    if crash := find_crash(scene, runtimes):
        return runtimes.amend(write_up(crash, scene, Graph(scene.actors, {}), holds_main=True))
    waits = {actor: wait for actor in scene.actors if (wait := runtimes.wait_of(actor))}
    graph = Graph(scene.actors, waits)
    finding, parents = _search(scene, graph, runtimes)
    core = set(finding.core)
    entry = next((actor for actor in parents if actor in core), None)
    holds_main = False
    if entry:
        path = path_to(entry, parents)
        finding.lead = path[:-1]
        stuck = (
            graph.proven
            if finding.cause.confidence == "proven"
            else set(graph.actors) - graph.moving
        )
        holds_main = path[0] in stuck
        if finding.is_cycle:
            at = finding.core.index(entry)
            finding.core = finding.core[at:] + finding.core[:at]
    return runtimes.amend(write_up(finding, scene, graph, holds_main))
