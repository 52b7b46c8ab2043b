"""A stream waits until a counter in host memory says that all batches are ready."""

import ctypes
import signal

from cuda.bindings import driver
from cuda_setup import check, open_context

BATCHES = 4


def main():
    open_context()
    stream = check(driver.cuStreamCreate(0))
    address = check(driver.cuMemHostAlloc(4, driver.CU_MEMHOSTALLOC_DEVICEMAP))
    ready = ctypes.c_uint32.from_address(address)
    ready.value = 0
    signal.alarm(25)  # a stream's wait has no deadline, so the process has one
    check(driver.cuStreamWaitValue32(stream, address, BATCHES, 0))
    for batch in range(BATCHES):
        ready.value = batch + 1
    print("waiting for the stream", flush=True)
    check(driver.cuStreamSynchronize(stream))
    assert ready.value == BATCHES


main()
