"""A C library's thread allocates GPU memory. ctypes prints and drops a callback's errors."""

import ctypes
import queue
import sys

from cuda.bindings import driver
from cuda_setup import check, open_context

library = ctypes.CDLL(sys.argv[1])
context = open_context()
buffers = queue.Queue()


@ctypes.CFUNCTYPE(None)
def on_thread():
    check(driver.cuCtxSetCurrent(context))
    buffers.put(check(driver.cuMemAlloc(4096)))


def main():
    print("waiting for the buffer", flush=True)
    library.run_on_thread(on_thread)
    _, size = check(driver.cuMemGetAddressRange(buffers.get()))
    assert size == 4096


main()
