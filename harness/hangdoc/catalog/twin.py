"""The fix, as the difference between a buggy form and its twin."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path

from hangdoc.catalog.program import Program, shell_line
from hangdoc.errors import HangdocError
from hangdoc.store import read_text

_MAX_SOURCE_BYTES = 1 << 20


def fix_diff(bug: Program, fixed: Program) -> str | None:
    """A unified diff of the source files that the two forms name differently.

    Where they name the same files, the fix is a flag or a variable, and the commands are compared.
    """
    pairs = dict.fromkeys(zip(bug.words, fixed.words, strict=False))
    diff = "".join(
        line for old, new in pairs if old != new for line in _files(bug.cwd / old, fixed.cwd / new)
    )
    before, after = ([shell_line(program.words) + "\n"] for program in (bug, fixed))
    return diff or "".join(difflib.unified_diff(before, after, "command", "fixed command")) or None


def _files(old: Path, new: Path) -> Iterator[str]:
    if not (os.path.isfile(old) and os.path.isfile(new)):
        return
    try:
        before, after = (read_text(path, _MAX_SOURCE_BYTES) for path in (old, new))
    except HangdocError:
        return  # not source code
    if "\0" not in before + after:
        old_lines, new_lines = (
            [line + "\n" for line in text.splitlines()] for text in (before, after)
        )
        yield from difflib.unified_diff(old_lines, new_lines, old.name, new.name)
