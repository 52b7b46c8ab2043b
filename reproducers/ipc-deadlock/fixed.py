"""A parent collects the output of a child that writes more than a pipe can hold."""

import subprocess

SIZE = 4_000_000


def collect_output():
    child = subprocess.Popen(["head", "-c", str(SIZE), "/dev/zero"], stdout=subprocess.PIPE)
    print("waiting for the child", flush=True)
    return child.communicate()[0]


assert len(collect_output()) == SIZE
