"""Threads that the kernel will not run, whatever they were doing."""

from hangdoc.runtimes.descriptors import external
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

ORDER = Order.STOPPED


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if actor.task or actor.thread.moved or actor.snapshot.crash:
        return None
    pid, tracer = actor.process.pid, actor.process.tracer
    if actor.thread.state == "T":
        advice = (
            f"Resume it with `kill -CONT {pid}`. A background job is also stopped when it reads "
            "its terminal."
        )
        wait = external(actor, "SIGCONT", advice, "Its process was stopped by a signal.")
    elif actor.thread.state == "t":
        wait = external(actor, f"its debugger (pid {tracer})", "Continue or detach that debugger.")
    else:
        return None
    wait.polls = True  # its old system call, and that call's deadline, no longer matter
    wait.signallers = [scene.everyone(actor.family)]
    return wait
