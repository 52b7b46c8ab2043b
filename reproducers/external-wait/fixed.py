"""A program reads optional settings from a named pipe that nobody has opened for writing."""

import os
import sys


def read_settings(path):
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        return pipe.read().split()


print("reading the settings", flush=True)
assert read_settings(sys.argv[1]) == []
