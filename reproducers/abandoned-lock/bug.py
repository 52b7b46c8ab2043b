"""A process forks while a thread holds a lock. The child gets the lock, but not the thread."""

import os
import threading

log_lock = threading.Lock()
holding, forked = threading.Event(), threading.Event()


def rotate_log():
    with log_lock:
        holding.set()
        forked.wait()  # forces the unlucky moment


def log(message):
    with log_lock:
        print(message, flush=True)


def main():
    threading.Thread(target=rotate_log).start()
    holding.wait()
    print("forking", flush=True)
    child = os.fork()
    if child == 0:
        log("hello from the child")
        os._exit(0)
    forked.set()
    assert os.waitpid(child, 0) == (child, 0)


main()
