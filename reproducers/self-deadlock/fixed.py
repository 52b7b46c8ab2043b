"""A signal handler saves the counters. The signal arrives while they are being updated."""

import signal
import threading

counters = {"requests": 0}
counters_lock = threading.RLock()
saved = []


def save_counters(signal_number, frame):
    with counters_lock:
        saved.append(dict(counters))


def count_request():
    with counters_lock:
        counters["requests"] += 1
        signal.raise_signal(signal.SIGUSR1)  # forces the unlucky moment


signal.signal(signal.SIGUSR1, save_counters)
print("counting", flush=True)
count_request()
assert saved == [{"requests": 1}]
