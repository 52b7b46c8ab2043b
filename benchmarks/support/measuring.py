"""What the benchmarks share: running a tool, and keeping a target alive meanwhile."""

import compileall
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import hangdoc

LIMIT_S = 120

# An installed package has its bytecode; without it every start would compile the source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
compileall.compile_dir(hangdoc.__path__[0], quiet=2)


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    status: int


def tool(name: str) -> str | None:
    return shutil.which(
        name, path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )


def measure(argv: Sequence[str]) -> Cost:
    """Output is discarded. A tool that takes longer than LIMIT_S is killed."""
    null = subprocess.DEVNULL
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        child = subprocess.Popen(argv, cwd=folder, stdin=null, stdout=null, stderr=null)
        limit = threading.Timer(LIMIT_S, child.kill)
        limit.start()
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - started
        limit.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, child.returncode)


@contextmanager
def target(argv: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """The program prints a line when it is ready to be looked at."""
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, start_new_session=True) as child:
        try:
            assert child.stdout
            if not child.stdout.readline():
                raise RuntimeError(f"{argv[0]} ended before it was ready")
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
