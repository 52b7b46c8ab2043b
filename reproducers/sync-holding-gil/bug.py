"""Python calls an extension, which queues a Python host function and waits for the stream."""

import ctypes
import sys

from cuda_setup import open_context

ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
library = ctypes.PyDLL(sys.argv[1])  # keeps the GIL during calls, as C extensions do by default
reports = []


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def on_done(_data):
    reports.append("done")


def main():
    open_context()
    print("calling the extension", flush=True)
    assert library.run_on_stream(on_done) == 0
    assert reports == ["done"]


main()
