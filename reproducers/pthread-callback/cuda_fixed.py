"""Python calls a C library, whose thread calls back into Python to launch a saxpy kernel."""

import ctypes
import sys

from cuda.bindings import driver
from cuda_setup import check, download, launch, load_kernel, open_context, upload

SAXPY = """extern "C" __global__ void saxpy(float a, const float *x, float *y) {
  y[threadIdx.x] += a * x[threadIdx.x];
}"""
Vector = ctypes.c_float * 4

library = ctypes.CDLL(sys.argv[1])  # releases the GIL during calls
context = open_context()
saxpy = load_kernel(SAXPY, "saxpy")
x, y = upload(Vector(1, 2, 3, 4)), upload(Vector(10, 10, 10, 10))


@ctypes.CFUNCTYPE(None)
def on_thread():
    check(driver.cuCtxSetCurrent(context))
    launch(saxpy, 0, ctypes.c_float(2), x, y, threads=4)


def main():
    print("calling the library", flush=True)
    library.run_on_thread(on_thread)
    check(driver.cuCtxSynchronize())
    assert download(y, Vector()) == [12, 14, 16, 18]


main()
