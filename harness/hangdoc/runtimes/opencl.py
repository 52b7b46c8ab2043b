"""OpenCL. Drivers are often stripped, so they are recognised by module."""

import re

from hangdoc.runtimes.queues import driver_call, wait_behind_callbacks
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

ORDER = Order.LIBRARY

_DRIVER = re.compile(r"lib(pocl|RusticlOpenCL|intelocl|igdrcl|nvidia-opencl|amdocl|OpenCL)")


def explain(actor: Actor, scene: Scene) -> Wait | None:
    entry = None if actor.task else driver_call(actor, _DRIVER)
    if entry is None or (actor.thread.moved and not actor.thread.syscall):
        return None
    call = (entry.function or "a blocking OpenCL call").removeprefix("PO")
    return wait_behind_callbacks(actor, call, "queue", _DRIVER, scene)
