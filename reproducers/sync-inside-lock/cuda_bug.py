"""main updates a cache and waits for a stream whose host callback updates the same cache."""

import threading

from cuda.bindings import driver
from cuda_setup import check, host_function, open_context

cache = []
cache_lock = threading.Lock()


def on_done():
    with cache_lock:
        cache.append("done")


def main():
    open_context()
    stream = check(driver.cuStreamCreate(0))
    print("waiting for the stream", flush=True)
    with cache_lock:
        check(driver.cuLaunchHostFunc(stream, host_function(on_done), 0))
        cache.append("queued")
        check(driver.cuStreamSynchronize(stream))
    assert cache == ["queued", "done"]


main()
