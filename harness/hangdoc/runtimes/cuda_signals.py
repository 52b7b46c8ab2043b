"""Waits that a CUDA host function, queued behind the GPU's work, may end."""

from hangdoc.runtimes import glibc, python_signals
from hangdoc.runtimes.cuda_calls import callback_threads, running_callbacks
from hangdoc.runtimes.cuda_device import device_of
from hangdoc.runtimes.cuda_kernels import wait_for_gpu
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

ORDER = Order.LANGUAGE


def explain(actor: Actor, scene: Scene) -> Wait | None:
    family = actor.family
    device = device_of(family, scene)
    if not device.is_active or not actor.user_frames:
        return None
    if not callback_threads(family, scene) or actor in running_callbacks(family, scene):
        return None
    wait = (python_signals if actor.awaits else glibc).explain(actor, scene)
    if wait is None or wait.via != "condition" or wait.holders or wait.idle:
        return None
    sentence = (
        f"{actor.label} waits for {wait.resource}{actor.where}, which may be up to a host function "
        "that is queued behind the GPU's work."
    )
    return wait_for_gpu(actor, "", sentence, device)
