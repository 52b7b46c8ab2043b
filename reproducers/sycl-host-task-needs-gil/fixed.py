"""An extension waits for a SYCL queue, whose host task calls back into Python."""

import ctypes
import sys

extension = ctypes.CDLL(sys.argv[1])  # releases the GIL during a call
released = []


@ctypes.CFUNCTYPE(None)
def release_arguments():
    released.append(True)


def finish_queue():
    extension.run_in_host_task(release_arguments)


finish_queue()
assert released
