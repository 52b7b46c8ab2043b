"""A Numba kernel waits, for at most 25 s, for a flag that is never set."""

import warnings

import numpy
from numba import cuda

numpy.row_stack = numpy.vstack  # numba-cuda 0.30 still looks for it, and NumPy 2.5 has dropped it


@cuda.jit(lineinfo=True)
def await_flag(flag):
    naps = 0
    while cuda.atomic.add(flag, 0, 0) == 0 and naps < 24_000:
        cuda.nanosleep(500_000)  # sleeps for up to twice that
        naps += 1


def main():
    warnings.simplefilter("ignore")  # the watchdog's clock starts at the first output
    flag = cuda.to_device(numpy.zeros(1, numpy.int32))
    await_flag[1, 32](flag)
    print("ready", flush=True)
    cuda.synchronize()


main()
