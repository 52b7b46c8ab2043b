"""CUDA: whether a thread waits for a host function, a kernel, or nothing that will ever come.

A thread that waits in the driver spins by default, so idleness is no test.
"""

import re

from hangdoc.model import Diagnosis
from hangdoc.runtimes.bystanders import workers
from hangdoc.runtimes.cuda_calls import (
    callback_threads,
    calls_seen,
    intercepted_call,
    is_housekeeper,
    polls_the_gpu,
    running_callbacks,
    waiting_call,
)
from hangdoc.runtimes.cuda_device import Device, device_of
from hangdoc.runtimes.cuda_kernels import open_ended, wait_for_gpu, waits_for_every_stream
from hangdoc.runtimes.cuda_tools import wait_in_tool
from hangdoc.runtimes.queues import wait_behind
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Order, Wait

ORDER = Order.LIBRARY

_STREAM = "the stream"
_AWAITS_A_STREAM = re.compile(r"Synchronize|Memcpy|Free$")
_FRESH = 0.8  # novelty from which a loop around the call is taken to go round


def _behind_callbacks(actor: Actor, call: str, device: Device, scene: Scene) -> Wait | None:
    callbacks = running_callbacks(actor.family, scene)
    if not callbacks:
        return None
    # Stacks do not show a callback's stream. Kernels that no other thread waits for or launches
    # explain the wait as well, and do not make it a deadlock.
    if device.work == "kernels" and actor not in callbacks and not waits_for_every_stream(call):
        others = (other for other in actor.family.threads if other is not actor)
        if not any(map(calls_seen, others)):
            return None
    wait = wait_behind(callbacks, actor, call, "stream")
    wait.details = device.details
    thread = callbacks[0].thread
    at_work = thread.moved or (thread.syscall is not None and thread.syscall.timed)
    wait.outlook = open_ended(
        wait.sentence or "",
        device,
        "slow" if at_work else "undetermined",
        f"That callback {'is still at work' if at_work else 'waits'}{callbacks[0].where}.",
    ).outlook
    return wait


def _unmet_stream_wait(actor: Actor, waits: str, device: Device, scene: Scene) -> Wait:
    if any(thread.thread.moved for thread in callback_threads(actor.family, scene)):
        return open_ended(waits, device, "slow", "Its host functions come and go.")
    sentence = (
        f"{waits} The GPU is idle and no host function runs, so the stream waits for a value or "
        "an event."
    )
    wait = open_ended(sentence, device, "undetermined", "Another thread may yet supply that.")
    wait.resource, wait.via, wait.timeout_s = "what its stream waits for", "condition", None
    wait.signallers = [workers(family, scene) for family in scene.tree(actor.family)]
    wait.advice = (
        "Find the stream's cuStreamWaitValue, or its wait for another process's event or "
        "semaphore, and make sure that what it waits for is written before this call."
    )
    return wait


def _between_calls(actor: Actor, device: Device) -> Wait | None:
    if not device.is_active:
        return None
    if polls_the_gpu(actor):
        return wait_for_gpu(actor, "", f"{actor.label} polls the GPU{actor.where}.", device)
    if not (calls := calls_seen(actor)):
        return None
    sentence = f"{actor.label} goes in and out of {calls[0]}{actor.where}."
    if device.stuck and not device.advancing and not _loop_goes_round(actor):
        finding = f"It was still moving, but the kernel {device.stuck[0].kernel} was not."
        return open_ended(sentence, device, "undetermined", finding)
    return open_ended(sentence, device, "slow", "The GPU is busy, and its calls return.")


def _loop_goes_round(actor: Actor) -> bool:
    novelty = actor.activity.novelty if actor.activity else []
    return bool(novelty) and novelty[0] >= _FRESH


def explain(actor: Actor, scene: Scene) -> Wait | None:
    call, device = waiting_call(actor), device_of(actor.family, scene)
    if device.work == "idle" and is_housekeeper(actor):
        # Or its timeouts would pass for a thread that may yet signal anything.
        return Wait("the GPU", "condition", inferred=True, polls=True, idle=True)
    if call is None or (device.is_active and _loop_goes_round(actor)):
        return _between_calls(actor, device)
    if wait := _behind_callbacks(actor, call, device, scene):
        return wait
    waits = f"{actor.label} waits in {call}{actor.where}."
    if not device.is_active and not _AWAITS_A_STREAM.search(call):
        return None  # the driver's own work on the host, such as a large allocation
    if device.work == "idle":
        return _unmet_stream_wait(actor, waits, device, scene)
    if device.work == "busy" and (intercepted := intercepted_call(actor)):
        return wait_in_tool(actor, call, intercepted, device)
    return wait_for_gpu(actor, call, waits, device)


def amend(diagnosis: Diagnosis, scene: Scene) -> None:
    """A cycle through CUDA is in doubt where the GPU's unnamed work could explain the wait."""
    inferred = {
        edge.waiter: edge.resource
        for edge in diagnosis.edges
        if edge.in_cycle and edge.via == "runtime"
    }
    for actor in scene.actors if inferred else ():
        device = device_of(actor.family, scene)
        if device.work != "busy" or actor.node.id not in inferred or not waiting_call(actor):
            continue
        on_a_stream = inferred[actor.node.id] == _STREAM
        if on_a_stream and actor in running_callbacks(actor.family, scene):
            continue
        if device.shared or on_a_stream:
            diagnosis.confidence = "unknown"
            diagnosis.notes.append(
                "The GPU is busy with work that could not be named, and "
                f"{actor.label} may be waiting for that instead."
            )
            return
