"""Python calls a C library, which calls back on a thread of its own and joins that thread."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])  # releases the GIL during calls
results = []


@ctypes.CFUNCTYPE(None)
def on_thread():
    results.append(6 * 7)


def main():
    print("calling the library", flush=True)
    library.run_on_thread(on_thread)
    assert results == [42]


main()
