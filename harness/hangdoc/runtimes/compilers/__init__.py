"""Compilers that keep a core busy, as programs or inside one, and builds that are blocked."""

from hangdoc.runtimes.compilers.blocked import blocked_wait
from hangdoc.runtimes.compilers.compile import find_compile
from hangdoc.runtimes.compilers.verdict import compile_wait
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

# Before the libraries that host a JIT: a driver call that compiles is not waiting for the device.
ORDER = Order.LIBRARY - 1


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if not actor.is_busy:
        return blocked_wait(actor, scene)
    found = find_compile(actor, scene)
    return compile_wait(found) if found else None
