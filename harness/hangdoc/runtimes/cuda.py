"""CUDA. A thread that waits in the driver spins by default, so idleness is no test."""

import re

from hangdoc.runtimes.queues import driver_call, wait_behind_callbacks
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

ORDER = Order.LIBRARY

_DRIVER = re.compile(r"libcuda\.so")


def explain(actor: Actor, scene: Scene) -> Wait | None:
    entry = None if actor.task else driver_call(actor, _DRIVER)
    if entry is None:
        return None
    return wait_behind_callbacks(actor, entry.function or "a CUDA call", "stream", _DRIVER, scene)
