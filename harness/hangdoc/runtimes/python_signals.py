"""Python's waits for another thread: joins, futures, queues, events and conditions."""

import signal
from dataclasses import replace

from hangdoc.model.python import SHUTDOWN, Awaited, Backlog
from hangdoc.runtimes.bystanders import is_idle_loop, is_pool_worker, known_to_reach, may_reach
from hangdoc.runtimes.descriptors import loop_input
from hangdoc.runtimes.scene import Actor, Family, Scene, source_line
from hangdoc.runtimes.wait import Holder, Order, Wait

ORDER = Order.LANGUAGE + 1

_WANTED = {
    "queue-get": "an item from {}",
    "queue-put": "room in {}",
    "queue-join": "task_done() on {}",
    "event": "{} to be set",
    "condition": "a notify on {}",
    "semaphore": "{}",
    "barrier": "the other parties of {}",
    "future": "the result of {}",
    "pool-result": "the result of {}",
    "idle": "work",
}
_ADVICE = {
    "queue-get": "Have the producer send an end marker for each consumer in a `finally` "
    "block, and pass its errors on.",
    "queue-put": "Keep a consumer alive until the producer is done, or drain the queue before "
    "joining the producer.",
    "queue-join": "Call task_done() in a `finally` block, and keep a consumer alive to the end.",
    "condition": "Wait in a loop that tests the state (wait_for), and call notify_all() whenever "
    "the state changes: a notify that comes first is lost.",
    "barrier": "Call abort() on the barrier when a party fails, and check its number of parties.",
    "pool-result": "If a worker died, its task is lost for good: use "
    "concurrent.futures.ProcessPoolExecutor, which raises BrokenProcessPool.",
}
# A handler for one of these may be what signals the waiter.
_SENT_BY_RELATIVES = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD}
_POOL_ADVICE = (
    "Do not wait inside a pool for other work on the same pool: submit the inner work to a second "
    "pool, run it inline, or collect the results outside."
)
LOOP_ADVICE = (
    "Do not block the event loop's own thread: await the result (asyncio.wrap_future), or move "
    "the blocking call to a worker with asyncio.to_thread."
)


def servers(family: Family, scene: Scene) -> dict[int, list[Actor]]:
    """The threads of each pool and event loop."""

    def index() -> dict[int, list[Actor]]:
        found: dict[int, list[Actor]] = {}
        for actor in family.threads:
            if actor.activity and actor.activity.serves:
                found.setdefault(actor.activity.serves, []).append(actor)
        return found

    return scene.once(("servers", family), index)


def backlogs_reaching(
    objects: list[int], family: Family, server: int | None = None
) -> list[Backlog]:
    backlogs = family.process.python.backlogs if family.process.python else []
    return [
        b
        for b in backlogs
        if b.size and (b.server == server or not set(objects).isdisjoint(b.reach.objects))
    ]


def _join(actor: Actor, awaited: Awaited) -> Wait | None:
    if awaited.type == SHUTDOWN:
        running = [
            other
            for other in actor.family.threads
            if other is not actor
            and other.activity
            and other.activity.name
            and not other.activity.daemon
        ]
        resource = "the threads that must end before Python exits"
        return (
            Wait(resource, "join", [Holder(other) for other in running], inferred=True)
            if running
            else None
        )
    joined = actor.family.thread(awaited.owner)
    return Wait(joined.label, "join", [Holder(joined)]) if joined else None


def _running(actor: Actor, awaited: Awaited, wanted: str, scene: Scene) -> Wait | None:
    def index() -> dict[int, Actor]:
        return {f: a for a in actor.family.threads if a.activity for f in a.activity.runs}

    runners = scene.once(("runners", actor.family), index)
    holders = [Holder(runners[future]) for future in awaited.objects if future in runners]
    if not holders:
        return None
    # futures.wait() and as_completed() may be content with the first of several.
    several = len(awaited.objects) > 1
    unstarted = [future for future in awaited.objects if future not in runners]
    return Wait(
        wanted,
        "work",
        holders,
        any_holder=several,
        signallers=may_reach(unstarted, actor.family, scene) if unstarted else (),
        inferred=several,
        drains=True,
        advice=_POOL_ADVICE,
    )


def _input_may_signal(actor: Actor, awaited: Awaited, scene: Scene) -> bool:
    """A protocol's callback, which is no task, may signal it when the loop next has input."""
    loops = scene.once(
        ("loops", actor.family), lambda: [*filter(is_idle_loop, actor.family.threads)]
    )
    for loop in loops:
        reach = loop.activity.reach if loop.activity else None
        reaches = (
            reach is None
            or not reach.complete
            or not set(awaited.objects).isdisjoint(reach.objects)
        )
        if reaches and loop_input(loop, scene):
            return True
    return False


def _blocked_loop_owing(awaited: Awaited, actor: Actor, scene: Scene) -> Actor | None:
    """The thread of an event loop that is in a callback, while one of its tasks owes the result."""
    python = actor.process.python
    if awaited.primitive != "future" or python is None:
        return None
    loops = {backlog.server for backlog in python.backlogs if backlog.type == "loop"}
    reachers = known_to_reach(awaited.objects, actor.family, scene)
    threads = (a for a in reachers if a.task is None and a is not actor)
    return next((a for a in threads if a.activity and a.activity.serves in loops), None)


def _relatives(family: Family, scene: Scene) -> list[Actor]:
    return scene.once(
        ("relatives", family), lambda: [a for a in scene.everyone(family) if a.family is not family]
    )


def _behind_a_server(actor: Actor, awaited: Awaited, wait: Wait, scene: Scene) -> Wait | None:
    """The wait, where what would end it is queued on a pool or an event loop."""
    waits = f"{actor.label} waits for {wait.resource}{actor.where}"
    queued = replace(wait, any_holder=True, drains=True, inferred=True)
    on_loop = replace(queued, via="runtime", advice=LOOP_ADVICE)
    for backlog in backlogs_reaching(awaited.objects, actor.family, awaited.server):
        threads = servers(actor.family, scene).get(backlog.server, [])
        holders = [Holder(thread) for thread in threads]
        if backlog.type == "pool":
            sentence = f"{waits}. That work is queued on the pool, and needs a free worker."
            return replace(
                queued, via="work", holders=holders, advice=_POOL_ADVICE, sentence=sentence
            )
        if all(map(is_idle_loop, threads)):  # so what the loop has queued is a timer
            return Wait(wait.resource, "time", timeout_s=0, inferred=True)
        sentence = f"{waits}. That work is queued on the event loop, which only its thread can run."
        return replace(on_loop, holders=holders, sentence=sentence)
    if loop := _blocked_loop_owing(awaited, actor, scene):
        sentence = f"{waits}, which needs the event loop of {loop.label} to run."
        return replace(on_loop, holders=[Holder(loop)], sentence=sentence)
    return None


def _is_consuming(actor: Actor) -> bool:
    """Whether one of its callers is about to call task_done() once it returns."""
    return any(
        "task_done(" in source_line(actor, frame, down)
        for frame in actor.user_frames[1:]
        for down in (1, 2, 3)
        if frame.function != "<module>"
    )


def _signal(actor: Actor, awaited: Awaited, wanted: str, scene: Scene) -> Wait:
    family, futex = actor.family, actor.thread.futex
    idle = awaited.primitive == "idle" or is_pool_worker(actor)
    wait = Wait(wanted, "condition", idle=idle, advice=_ADVICE.get(awaited.primitive))
    if actor.task is None and (futex is None or futex.shared_id):  # it crosses processes
        wait.signallers = [scene.everyone(family)]
        return wait
    wait.signallers = may_reach(awaited.objects, family, scene)
    if not _SENT_BY_RELATIVES.isdisjoint(actor.process.caught_signals):
        wait.signallers = [*wait.signallers, _relatives(family, scene)]
    wait.conceivable = [family.threads]
    if awaited.primitive == "queue-join" and _is_consuming(actor):
        advice = "A consumer cannot join its own queue: its current item is not done yet."
        return replace(
            wait,
            via="work",
            holders=[Holder(actor)],
            signallers=(),
            drains=True,
            inferred=True,
            advice=advice,
        )
    if not idle and (queued := _behind_a_server(actor, awaited, wait, scene)):
        return queued
    if _input_may_signal(actor, awaited, scene):
        wait.timeout_s = 0
    return wait


def explain(actor: Actor, scene: Scene) -> Wait | None:
    awaited = actor.awaits
    if awaited is None or is_idle_loop(actor):
        return None
    if awaited.primitive == "join":
        return _join(actor, awaited)
    if awaited.primitive not in _WANTED:
        return None
    article = "an" if awaited.type[:1] in "AEIOU" else "a"
    wanted = _WANTED[awaited.primitive].format(awaited.name or f"{article} {awaited.type}")
    return _running(actor, awaited, wanted, scene) or _signal(actor, awaited, wanted, scene)
