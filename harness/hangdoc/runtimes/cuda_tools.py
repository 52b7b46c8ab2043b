"""Instrumentation tools (CUPTI, NVBit) that wait for the GPU inside an API callback."""

import re

from hangdoc.runtimes.cuda_device import Device
from hangdoc.runtimes.cuda_kernels import open_ended
from hangdoc.runtimes.scene import Actor, source_line
from hangdoc.runtimes.wait import Holder, Wait

_LAUNCH = re.compile(r"<<<|Launch\w*Kernel\w*\(|nvbit_launch_kernel")
_FUNCTION_START = re.compile(r"^\S.*[({]|^\}")
_LINES_SEARCHED = 12


def _launched_a_kernel(actor: Actor) -> bool:
    for up in range(1, _LINES_SEARCHED + 1):
        text = source_line(actor, actor.user_frames[0], -up)
        if _FUNCTION_START.search(text):
            break
        if _LAUNCH.search(text):
            return True
    return False


def _receivers(actor: Actor) -> list[Actor]:
    """The tool's own threads: those that were started in its module."""
    tool = actor.user_frames[0].module
    return [
        other
        for other in actor.family.threads
        if other not in (actor, actor.family.main)
        and other.user_frames
        and other.user_frames[-1].module == tool
    ]


def wait_in_tool(actor: Actor, call: str, intercepted: str, device: Device) -> Wait:
    """A tool's flush kernel ends only when a host thread has emptied the channel."""
    waits = (
        f"{actor.label} waits in {call}{actor.where}, inside a tool's callback for {intercepted}."
    )
    receivers = _receivers(actor)
    wait = open_ended(
        waits, device, "undetermined", "The GPU is busy, with the tool's kernel or the program's."
    )
    if receivers:
        wait.sentence = (
            f"{waits} The running kernel probably waits for {receivers[0].label}, the tool's "
            "receiver, to empty its channel."
        )
        wait.advice = (
            "Release what the receiver needs before the callback waits for the GPU, or let the "
            "receiver work without it."
        )
    elif _launched_a_kernel(actor):
        wait.sentence = (
            f"{waits} The kernel that the callback launched does not end, and the tool has no "
            "thread left to empty its channel: its receiver has probably exited."
        )
        wait.advice = (
            "Keep the receiver running until the tool shuts down: a flush must not be its signal "
            "to exit. Or flush only once, at the end."
        )
    else:
        return wait
    wait.resource, wait.via, wait.timeout_s, wait.kind = (
        "the tool's flush",
        "runtime",
        None,
        "nested-sync",
    )
    wait.holders = [Holder(thread) for thread in receivers or [actor]]
    wait.any_holder = wait.drains = True
    return wait
