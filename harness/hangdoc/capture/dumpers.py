"""Python stacks from py-spy and PyStack. Neither is allowed to stop the target."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from typing import NamedTuple

from hangdoc.capture.merge import PythonFrame
from hangdoc.capture.target import Target
from hangdoc.errors import HangdocError
from hangdoc.model import Frame

# In a process of its own, since it can neither be interrupted nor be trusted not to crash.
_PYSTACK_SCRIPT = """
import json, sys
from pystack.engine import get_process_threads
print(json.dumps([
    {"os_thread_id": thread.tid, "frames": [
        {"name": f.code.scope, "filename": f.code.filename, "line": f.code.location.lineno,
         "is_entry": f.is_entry}
        for f in reversed(list(thread.frames))]}
    for thread in get_process_threads(int(sys.argv[1]), stop_process=False)]))
"""


class Dump(NamedTuple):
    name: str | None
    frames: list[PythonFrame]


def py_spy_path() -> str | None:
    beside_us = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    return shutil.which("py-spy", path=os.pathsep.join([*beside_us, *os.get_exec_path()]))


def _legible(text: str) -> str:
    """PyStack gives zero bytes for a string that is not ASCII."""
    return "???" if "\0" in text else text


def _dump(tool: str, argv: list[str], target: Target, seconds: float) -> dict[int, Dump]:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
        )
        threads = json.loads(done.stdout) if done.returncode == 0 else None
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise HangdocError(f"{tool} gave no stacks: {type(error).__name__}") from error
    if threads is None:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        raise HangdocError(f"{tool} failed: {lines[0 if tool == 'py-spy' else -1][:200]}")
    dumps = {}
    known = {thread.tid for thread in target.process.threads}
    for thread in threads:
        reported = thread.get("os_thread_id")
        tid = target.tid_of_pthread(thread.get("thread_id", 0)) or target.outer_tid(reported)
        frames = [
            PythonFrame(
                Frame(
                    _legible(frame["name"]),
                    _legible(frame["filename"]),
                    frame["line"] or None,
                    "python",
                ),
                bool(frame.get("is_entry") or frame.get("is_shim_entry")),
            )
            for frame in thread["frames"]
        ]
        if frames and (tid or reported) in known:
            dumps[tid or reported] = Dump(thread.get("thread_name"), frames)
    return dumps


def from_py_spy(target: Target, seconds: float) -> dict[int, Dump]:
    path = py_spy_path()
    if path is None:
        raise HangdocError("py-spy is not installed", "Run `pip install py-spy`.")
    argv = [path, "dump", "--nonblocking", "--json", "--pid", str(target.process.pid)]
    return _dump("py-spy", argv, target, seconds)


def from_pystack(target: Target, seconds: float) -> dict[int, Dump]:
    argv = [sys.executable, "-c", _PYSTACK_SCRIPT, str(target.process.pid)]
    return _dump("PyStack", argv, target, seconds)
