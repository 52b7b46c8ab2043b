"""Recognises a thread that sleeps between looks at something, and the file that it looks at."""

import os
import re

from hangdoc.capture.cpython.frames import PyFrame
from hangdoc.capture.cpython.syntax import Syntax
from hangdoc.capture.target import Target
from hangdoc.model.python import Awaited

_LOOKS_AT_A_FILE = {"exists", "lexists", "isfile", "is_file", "isdir", "is_dir", "access"}
_LOCK_LIKE = re.compile(r"lock|\.lck|\.pid|baton|mutex", re.IGNORECASE)
_PATH_LIKE = re.compile(r"[^\0\n]*[/.][^\0\n]*[^/.\0\n]|[\w-]*lock", re.IGNORECASE)


def retries_endlessly(stack: list[PyFrame], syntax: Syntax) -> bool:
    """Judged by the innermost loop of the user's own code."""
    loops = (syntax.loop_around(frame.frame) for frame in stack[:12] if frame.is_users)
    return next((loop.only_retries for loop in loops if loop), False)


def _path_text(frame: PyFrame, value: int) -> str:
    heap = frame.heap
    return heap.string(heap.attribute(value, "_str") if heap.is_a(value, "PurePath") else value)


def _paths_in(frame: PyFrame, syntax: Syntax) -> list[tuple[str, str]]:
    """Each with the name that it goes by, from variables, `self`, and literals near the line."""
    heap = frame.heap
    named = dict(frame.variables)
    for key, value in heap.attributes(frame.resolve("self")).items():
        named[key] = value
        named.update(heap.attributes(value) if key == "_context" else {})  # filelock's settings
    found = [(name, _path_text(frame, value)) for name, value in named.items() if name[:2] != "__"]
    nearby = " ".join(syntax.line(frame.at_line((frame.frame.line or 0) - up)) for up in range(5))
    found += [("", literal) for literal in re.findall(r"""["']([^"']+)["']""", nearby)]
    return [(name, text) for name, text in found if _PATH_LIKE.fullmatch(text)]


def polled_file(target: Target, stack: list[PyFrame], syntax: Syntax) -> Awaited | None:
    """For a thread in a short sleep: a lock file that exists, or a file that it waits to see."""
    frame = stack[0]
    loop = syntax.loop_around(frame.frame)
    # A library's loop reads the clock even when its caller gave no timeout.
    if loop is None or (loop.bounded and frame.is_users):
        return None
    timeout = frame.heap.number(frame.resolve("timeout"))
    for name, path in _paths_in(frame, syntax):
        exists = os.path.lexists(target.local_path(path))
        lock_like = _LOCK_LIKE.search(f"{name} {os.path.basename(path)}")
        if (exists and lock_like) or (not exists and _LOOKS_AT_A_FILE & set(frame.code.names)):
            return Awaited(
                "lock-file" if exists else "missing-file",
                name=os.path.normpath(os.path.join(target.process.cwd or "", path)),
                timeout_s=timeout if timeout and timeout > 0 else None,
            )
    return None
