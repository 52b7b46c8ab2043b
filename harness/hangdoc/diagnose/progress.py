"""What to say when nothing is wrong that we can see."""

from hangdoc.diagnose.findings import Finding
from hangdoc.diagnose.graph import Graph
from hangdoc.diagnose.patience import ends_by_itself, is_timed, time_left_s
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import FAR_S, Cause

_MORE_TIME = (
    "Give it a longer budget, or use --idle to allow it any time as long as it keeps printing."
)


def _undetermined(summary: str, advice: str, core: list[Actor], tells_core: bool = True) -> Finding:
    return Finding(Cause("undetermined", summary, advice, "unknown"), core, tells_core=tells_core)


def _slow(summary: str, actor: Actor) -> Finding:
    return Finding(Cause("slow", summary, _MORE_TIME, identity=""), [actor])


def describe_progress(scene: Scene, graph: Graph) -> Finding:
    problems = [problem for snapshot in scene.snapshots for problem in snapshot.problems]
    if not scene.mains:
        return _undetermined("No process was left to look at.", "Read the command's output.", [])
    if refusal := next((p for p in problems if p.collector == "memory" and p.next_step), None):
        return _undetermined(f"Nothing can be said: {refusal.cause}.", refusal.next_step, [])
    behind = graph.reachable(scene.mains, by_signal=True)
    still = {actor for actor in behind if actor in graph.waits and not actor.thread.moved}
    for cycle in graph.cycles(behind, still):
        if timed := [a for a in cycle if is_timed(a, graph.waits[a])]:
            summary = (
                f"That is a cycle, but the wait of {timed[0].label} has a deadline, so it may "
                "come undone."
            )
            finding = _undetermined(summary, "Give it a budget longer than that deadline.", cycle)
            finding.is_cycle = True
            return finding
    for actor in behind:
        if (wait := graph.waits.get(actor)) and wait.outlook:
            return Finding(wait.outlook, [actor])
    if busy := [actor for actor in behind if actor.is_busy]:
        starved = busy[0].thread.cpu_share < busy[0].thread.runnable_share / 2
        note = " It spends most of its time waiting for a core." if starved else ""
        return _slow(f"{busy[0].label} is running{busy[0].where}.{note}", busy[0])
    for actor in behind:
        wait = graph.waits.get(actor)
        if wait and wait.via == "time" and (actor.task or (time_left_s(actor, wait) or 0) < FAR_S):
            return _slow(
                f"{actor.label} waits for {wait.resource}{actor.where}, and will then go on.", actor
            )
        if actor.thread.moved and (
            wait is None or (ends_by_itself(actor, wait) and not is_timed(actor, wait))
        ):
            return _slow(f"{actor.label} is moving{actor.where}.", actor)
    ends = [
        a
        for a in behind
        if a not in graph.waits or not graph.waits[a].holders or is_timed(a, graph.waits[a])
    ]
    last = (ends or scene.mains)[0]
    if last not in graph.waits:
        call = last.thread.syscall.name if last.thread.syscall else "a wait"
        summary = (
            f"{last.label} is in {call}{last.where}, and what would end that could not be read."
        )
    elif is_timed(last, graph.waits[last]) and graph.waits[last].timeout_s != 0:
        summary = "That wait has a deadline, and nothing shows that it is a mistake."
    else:
        summary = "Nothing shows whether anyone will end that wait."
    return _undetermined(summary, "Look at the stacks, or try again with a longer budget.", [last])
