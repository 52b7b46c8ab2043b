"""Java: monitors, java.util.concurrent, class initialization and joins."""

import re
from collections.abc import Iterable

from hangdoc.model.jvm import EXTRA, JavaThread
from hangdoc.runtimes.abandonment import abandoned
from hangdoc.runtimes.kernel import wait_for_children
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

ORDER = Order.LIBRARY

_JOIN = re.compile(r"java\.lang\.Thread\.join")
_RESULT = re.compile(r"Future\w*\.(get|join)|invokeAll|CountDownLatch\.await")
_AWAITS_A_CHILD = re.compile(r"ProcessImpl\.waitFor")
_HOUSEKEEPING = re.compile(r"java\.lang\.ref\.|jdk\.internal\.ref\.|ProcessHandleImpl")
_POOL_WORKER = "java.util.concurrent.ThreadPoolExecutor.runWorker"
_WAITS_FOR_WORK = re.compile(r"ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork")
_EXCLUSIVE = re.compile(r"ReentrantLock\$|ReadWriteLock\$")
_WAITING = ("WAITING", "TIMED_WAITING", "BLOCKED")


def _threads(family: Family, scene: Scene) -> dict[Actor, JavaThread]:
    def index() -> dict[Actor, JavaThread]:
        dumped = family.snapshot.extra(EXTRA, list[JavaThread]) or []
        own = (java for java in dumped if java.pid == family.process.pid)
        return {actor: java for java in own if (actor := family.thread(java.tid))}

    return scene.once(("java", family), index)


def _others(actors: Iterable[Actor], actor: Actor) -> list[Holder]:
    return [Holder(other) for other in actors if other is not actor]


def _lock(
    actor: Actor, java: JavaThread, threads: dict[Actor, JavaThread], workers: list[Actor]
) -> Wait:
    name = re.split(r"[. ]", java.object_class.partition("$")[0])[-1]
    resource = f"the monitor of a {name}" if java.waits == "monitor" else f"a {name}"
    holders = [
        Holder(a, t.holds[java.object]) for a, t in threads.items() if java.object in t.holds
    ]
    # A contended monitor's waiter wakes now and then to look again.
    wait = Wait(resource, "lock", holders, polls=java.state != "TIMED_WAITING")
    if holders:
        return wait
    wait.inferred, wait.signallers = True, [workers]
    if "ReadWrite" in name:  # its readers are not recorded
        readers = [a for a in workers if not a.inside(_JOIN)]
        wait.holders, wait.any_holder = _others(readers, actor) or [Holder(actor)], True
    elif java.waits == "park":
        wait.signallers, wait.cause = [], abandoned(actor, resource)
    else:
        wait.timeout_s = 0  # it was just released
    return wait


def _class_initialization(actor: Actor, java: JavaThread, workers: list[Actor]) -> Wait:
    initializer = f"{java.object_class}.<clinit>"
    holders = [
        Holder(a, f)
        for a in workers
        if a is not actor
        for f in a.frames
        if f.function == initializer
    ]
    advice = (
        "Keep static initializers from needing each other, and from waiting for other threads: "
        "move that work into a method or a holder class."
    )
    return Wait(
        f"the initialization of {java.object_class}",
        "runtime",
        holders,
        inferred=True,
        advice=advice,
    )


def _signal(actor: Actor, java: JavaThread, workers: list[Actor]) -> Wait:
    call = actor.library_top[-1].function if actor.library_top else None
    resource = f"{'.'.join((call or 'a wait').split('.')[-2:])} to return"
    wait = Wait(
        resource, "condition", signallers=[workers], inferred=True, idle=not actor.user_frames
    )
    if actor.inside(_JOIN):
        # The dump does not say whose Thread object it is.
        joinable = [other for other in workers if not other.inside(_JOIN) and other.user_frames]
        wait.holders = _others(joinable, actor)[:16]
        if wait.holders:
            wait.resource, wait.via, wait.any_holder = "another thread", "join", True
    elif actor.inside(_RESULT) and any(frame.function == _POOL_WORKER for frame in actor.frames):
        pool = [other for other in workers if _pool_name(other) == _pool_name(actor)]
        if not any(other.inside(_WAITS_FOR_WORK) for other in pool):
            wait.via, wait.holders = "work", [Holder(actor)]
            wait.drains = wait.any_holder = True
            wait.sentence = (
                f"{actor.label} is running a pool's task and waits for {resource}{actor.where}. "
                f"None of the pool's {len(pool)} workers is free to run what it waits for."
            )
            wait.advice = (
                "Do not wait inside a pool for other work on the same pool: use a second pool, "
                "or chain the stages."
            )
    return wait


def _runs_the_program(actor: Actor) -> bool:
    in_java = any(frame.language == "java" for frame in actor.frames)
    return bool(actor.user_frames) or (in_java and not actor.inside(_HOUSEKEEPING))


def _pool_name(actor: Actor) -> str:
    return actor.thread.name.rstrip("0123456789")


def _spin(actor: Actor) -> Wait | None:
    if actor.site is None:
        return None
    cause = Cause(
        "busy-loop",
        f"{actor.label} burns CPU{actor.where}.",
        "Check the loop's exit, and make a flag that another thread sets volatile.",
        "unknown",
        notes=["A JVM gives one stack, so a long computation looks the same."],
    )
    printing = (actor.snapshot.silent_s or 0) < (actor.snapshot.elapsed_s or 0) / 4
    return (
        None
        if printing
        else Wait("the end of its loop", "time", polls=True, inferred=True, cause=cause)
    )


def explain(actor: Actor, scene: Scene) -> Wait | None:
    threads = _threads(actor.family, scene)
    java = threads.get(actor)
    if java is None:
        return None
    workers = scene.once(
        ("java workers", actor.family),
        lambda: [other for other in threads if _runs_the_program(other)],
    )
    if java.name == "DestroyJavaVM":
        running = [Holder(other) for other in workers if not threads[other].daemon]
        return Wait("the threads that keep the JVM alive", "join", running, inferred=True)
    if java.waits == "class":
        return _class_initialization(actor, java, workers)
    if java.waits == "monitor" or (java.waits == "park" and _EXCLUSIVE.search(java.object_class)):
        return _lock(actor, java, threads, workers)
    if actor.inside(_AWAITS_A_CHILD):
        return wait_for_children(actor, None, scene, inferred=True)
    if java.waits and java.state in _WAITING:
        return _signal(actor, java, workers)
    if java.state == "TIMED_WAITING":
        return Wait("its sleep to end", "time")
    return _spin(actor) if actor.is_busy else None
