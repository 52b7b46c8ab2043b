"""A training step logs its loss. A host function on the same stream logs that the step is done."""

import threading

import torch
from cuda.bindings import driver
from cuda_setup import check, host_function

log = {}
log_lock = threading.Lock()


def on_step_done():
    with log_lock:
        log["done"] = True


def main():
    loss = torch.ones(8, device="cuda").sum()
    stream = torch.cuda.current_stream().cuda_stream
    print("logging the loss", flush=True)
    value = loss.item()
    with log_lock:
        check(driver.cuLaunchHostFunc(stream, host_function(on_step_done), 0))
        log["loss"] = value
    torch.cuda.synchronize()
    assert log == {"loss": 8, "done": True}


main()
