"""The load of each CUDA process's GPUs, and the kernels that keep them busy."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from hangdoc.capture.cuda_gdb import find_cuda_gdb, sample_kernels
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.gpu_load import devices_of
from hangdoc.capture.sources import save_lines
from hangdoc.capture.target import Target
from hangdoc.errors import HangdocError
from hangdoc.model import Problem
from hangdoc.model.gpu import GPU_USE, IDLE_PERCENT, Gpu, GpuUse

if TYPE_CHECKING:
    from hangdoc.capture.snapshot import Capture

SECONDS = 30.0

_LOAD_SAMPLES, _LOAD_PERIOD_S = 3, 0.1
_MAX_DEBUGGERS = 8


def _measure_load(pids: list[int]) -> list[GpuUse]:
    devices = {pid: devices_of(pid) for pid in pids}
    uses = [
        GpuUse(pid, [Gpu(one.name, one.driver, [], max(one.contexts - 1, 0)) for one in found])
        for pid, found in devices.items()
        if found
    ]
    for count in range(_LOAD_SAMPLES if uses else 0):
        time.sleep(_LOAD_PERIOD_S if count else 0)
        for use in uses:
            for gpu, device in zip(use.gpus, devices[use.pid], strict=True):
                gpu.load.append(device.percent())
    return uses


def _debugger_for(target: Target, capture: "Capture") -> str:
    process = target.process
    modules = {frame.module_name for thread in process.threads for frame in thread.frames}
    if any(name.startswith("libcupti") for name in modules):
        raise HangdocError("cuda-gdb cannot attach while a CUPTI tool does")
    if process.tracer:
        raise HangdocError(f"cuda-gdb cannot attach while process {process.tracer} traces it")
    program = find_cuda_gdb()
    if program is None:
        raise HangdocError("cuda-gdb is not installed", "It comes with the CUDA toolkit.")
    if not (capture.options.intrusive and capture.options.ptrace):
        raise HangdocError(
            "cuda-gdb was not run, since it calls into the process", "Add --intrusive to allow it."
        )
    return program


def _name_kernels(use: GpuUse, target: Target, capture: "Capture", deadline: Deadline) -> None:
    try:
        for sample in sample_kernels(_debugger_for(target, capture), use.pid, deadline):
            use.samples.append(sample)
    except HangdocError as error:
        capture.snapshot.problems.append(Problem("kernels", error.cause, use.pid, error.next_step))
    launches = (launch for sample in use.samples for launch in sample.launches)
    frames = (group.frame for launch in launches for group in launch.groups)
    save_lines(target, frames, capture.snapshot.sources)


def collect(capture: "Capture", deadline: Deadline) -> None:
    targets = {
        one.process.pid: one.target
        for one in capture.examinations
        if any("/libcuda.so" in path for path in one.process.modules)
    }
    uses = _measure_load(list(targets))
    if not uses:
        return
    capture.snapshot.set_extra(GPU_USE, uses)  # kept even if the debugger never returns
    if capture.options.registers:  # it has crashed, and is held
        return
    busy = [use for use in uses if any(gpu.load[-1] > IDLE_PERCENT for gpu in use.gpus)]
    with ThreadPoolExecutor(_MAX_DEBUGGERS) as pool:
        list(pool.map(lambda use: _name_kernels(use, targets[use.pid], capture, deadline), busy))
    capture.snapshot.set_extra(GPU_USE, uses)
