"""asyncio: a task waits for its loop's thread, and an idle loop waits for its main task."""

from dataclasses import replace

from hangdoc.runtimes.bystanders import is_idle_loop
from hangdoc.runtimes.descriptors import loop_input
from hangdoc.runtimes.kernel import wait_for_children
from hangdoc.runtimes.python_signals import LOOP_ADVICE, backlogs_reaching
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Holder, Order, Wait

ORDER = Order.LANGUAGE - 1


def _tasks(actor: Actor, addresses: list[int], scene: Scene) -> list[Actor]:
    by_address = scene.once(
        ("tasks", actor.family), lambda: {a.task.address: a for a in actor.family.tasks if a.task}
    )
    return [by_address[address] for address in addresses if address in by_address]


def _idle_loop(actor: Actor, main_task: list[int], scene: Scene) -> Wait | None:
    python = actor.process.python
    tasks = _tasks(actor, main_task, scene) if python and python.all_tasks_found else []
    if tasks:
        sentence = f"{actor.label} runs its event loop{actor.where} until {tasks[0].label} ends."
        return Wait(
            tasks[0].label, "join", [Holder(tasks[0])], polls=True, inferred=True, sentence=sentence
        )
    everyone = [scene.everyone(actor.family)]
    if main_task:
        return Wait("its main task", "time", timeout_s=0, inferred=True)
    wait = loop_input(actor, scene) or Wait("work", "condition", idle=True)
    return replace(wait, signallers=[*wait.signallers, *everyone], inferred=True)


def _task(actor: Actor, address: int, scene: Scene) -> Wait | None:
    loop, awaited = actor.family.thread(actor.thread.tid), actor.awaits
    if loop and not is_idle_loop(loop):
        sentence = (
            f"{actor.label}, suspended{actor.where}, cannot run while {loop.label} blocks its "
            "event loop."
        )
        return Wait(
            "its event loop",
            "runtime",
            [Holder(loop)],
            drains=True,
            advice=LOOP_ADVICE,
            sentence=sentence,
        )
    if not awaited or awaited.primitive == "timer" or backlogs_reaching([address], actor.family):
        return Wait("a timer", "time", timeout_s=0, inferred=True)
    if awaited.primitive == "task":
        others = _tasks(actor, awaited.objects, scene)
        if not others:
            return Wait("a task that is about to run", "time", timeout_s=0, inferred=True)
        resource = others[0].label if len(others) == 1 else f"{len(others)} tasks"
        return Wait(
            resource,
            "join",
            [Holder(o) for o in others],
            any_holder=awaited.type == "wait",
            inferred=True,
        )
    if awaited.primitive == "child":
        return wait_for_children(actor, awaited.owner, scene, inferred=True)
    if awaited.primitive == "io":
        return loop_input(actor, scene) or Wait("input", "time", timeout_s=0, inferred=True)
    return None


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if actor.task:
        return _task(actor, actor.task.address, scene)
    if actor.awaits and is_idle_loop(actor):
        return _idle_loop(actor, actor.awaits.objects, scene)
    return None
