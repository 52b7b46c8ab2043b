"""OpenCL: the events that a hung program's driver holds, and a failed program's devices."""

from hangdoc.capture.aftermath import Ending
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.opencl.events import POCL, RUSTICL, pocl_events, rusticl_events
from hangdoc.capture.snapshot import Capture
from hangdoc.model.opencl import DEVICES, EVENTS


def collect(capture: Capture, deadline: Deadline) -> None:
    events = [
        event
        for one in capture.examinations
        for pattern, read in ((POCL, pocl_events), (RUSTICL, rusticl_events))
        for module in one.target.modules
        if pattern.search(module.path)
        for event in read(one.target, module, deadline)
    ]
    if events:
        capture.snapshot.set_extra(EVENTS, events)


def collect_after_failure(ending: Ending, deadline: Deadline) -> None:
    snapshot = ending.snapshot
    lines = [line for source in snapshot.sources.values() for line in source.values()]
    # Loading every driver takes a second, so it is done only where the answer could matter.
    if "SVM" in snapshot.output_tail or any("clSVMAlloc" in line for line in lines):
        from hangdoc.capture.opencl.drivers import ask_drivers

        answers = ask_drivers(ending.env, deadline.left_s)
        snapshot.set_extra(DEVICES, [device for answer in answers for device in answer.devices])
