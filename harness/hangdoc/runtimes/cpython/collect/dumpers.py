"""Python stacks from py-spy, which is not allowed to stop the target."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec

from hangdoc.errors import HangdocError
from hangdoc.model import Frame
from hangdoc.runtimes.cpython.collect.frames import INIT_SHIM
from hangdoc.runtimes.cpython.collect.merge import PythonFrame
from hangdoc.target.process import Target

_EXIT_S = 0.2


class Dump(NamedTuple):
    name: str | None
    frames: list[PythonFrame]


class _SpiedFrame(msgspec.Struct):
    name: str
    filename: str
    line: int
    is_entry: bool = False
    is_shim_entry: bool = False


class _SpiedThread(msgspec.Struct):
    frames: msgspec.Raw  # many threads have the same, which are then decoded once
    thread_id: int = 0
    os_thread_id: int | None = None
    thread_name: str | None = None


def py_spy_path() -> str | None:
    beside_us = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    return shutil.which("py-spy", path=os.pathsep.join([*beside_us, *os.get_exec_path()]))


@lru_cache(maxsize=64)
def _frames(text: bytes) -> list[PythonFrame]:
    return [
        PythonFrame(
            Frame(f.name, f.filename, f.line or None, "python"), f.is_entry or f.is_shim_entry
        )
        for f in msgspec.json.decode(text, type=list[_SpiedFrame])
        if f.filename != INIT_SHIM
    ]


class Dumper:
    """Started early, so that it works while hangdoc reads the rest of the process."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._child: subprocess.Popen[bytes] | None = None

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            if (path := py_spy_path()) is None:
                raise HangdocError("py-spy is not installed", "Run `pip install py-spy`.")
            argv = [path, "dump", "--nonblocking", "--json", "--pid", str(self._target.process.pid)]
            null, pipe = subprocess.DEVNULL, subprocess.PIPE
            self._child = subprocess.Popen(argv, stdin=null, stdout=pipe, stderr=pipe)
        return self._child

    def start(self) -> None:
        with suppress(HangdocError, OSError):  # `stacks` tries again, and tells why
            self._started()

    def stacks(self, seconds: float) -> dict[int, Dump]:
        """By thread id."""
        try:
            child = self._started()
            output, errors = child.communicate(timeout=seconds)
            if child.returncode == 0:
                return _by_tid(msgspec.json.decode(output, type=list[_SpiedThread]), self._target)
        except (OSError, ValueError, msgspec.DecodeError, subprocess.TimeoutExpired) as error:
            raise HangdocError(f"py-spy gave no stacks: {type(error).__name__}") from error
        finally:
            self.close()
        lines = errors.decode(errors="replace").strip().splitlines() or ["no message"]
        raise HangdocError(f"py-spy failed: {lines[0][:200]}")

    def close(self) -> None:
        if child := self._child:
            child.kill()
            for pipe in filter(None, (child.stdout, child.stderr)):
                pipe.close()
            # One that reads a process stuck in the kernel may be stuck there too.
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_S)


def _by_tid(threads: list[_SpiedThread], target: Target) -> dict[int, Dump]:
    dumps = {}
    known = {thread.tid for thread in target.process.threads}
    for thread in threads:
        reported = thread.os_thread_id or 0
        tid = target.tid_of_pthread(thread.thread_id) or target.outer_tid(reported) or reported
        if tid in known and (frames := _frames(bytes(thread.frames))):
            dumps[tid] = Dump(thread.thread_name, frames)
    return dumps
