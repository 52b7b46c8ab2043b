"""Makes an input self-contained by preprocessing the user's own headers into it."""

import os
import re
from dataclasses import replace

from hangdoc.model import Frame
from hangdoc.origin import is_user_code
from hangdoc.reduce.attempt import Budget, attempt
from hangdoc.reduce.command import Command
from hangdoc.reduce.judge import Bench

_INCLUDE = re.compile(rb"(?m)^[ \t]*#[ \t]*include\w*[ \t]*(<[^>\n]*>|\"[^\"\n]*\"|\w+)")
_MARKER = re.compile(rb'# \d+ "(.*)"((?: \d)*)$')
_ENTERS, _RETURNS, _SYSTEM = b"1", b"2", b"3"
_REPLACED_BY_E = re.compile(r"-([cS]|o.*|M.*|fsyntax-only|-?(cubin|ptx|fatbin|compile)|dc)")
_OUTPUT = "preprocessed"


def fold_system_headers(preprocessed: bytes) -> bytes | None:
    """From the output of `-E -dI`, with each system header back as its #include line.

    Whoever gets the report has those, and they would be most of the work. None if the input
    included nothing else.
    """
    kept: list[bytes] = []
    is_own = [True]  # for each file that is open
    directive, inlined = b"", False
    for line in preprocessed.splitlines():
        if marker := _MARKER.match(line):
            flags = marker[2].split()
            if _ENTERS in flags:
                header = Frame(None, os.path.normpath(os.fsdecode(marker[1])), None, "source")
                pseudo = marker[1].startswith(b"<")  # clang's <built-in> holds -include files
                own = is_own[-1] and _SYSTEM not in flags and is_user_code(header)
                if is_own[-1] and not own and directive:
                    kept.append(directive)
                inlined |= own and not pseudo
                is_own.append(own or (pseudo and is_own[-1]))
                directive = b""
            elif _RETURNS in flags and len(is_own) > 1:
                is_own.pop()
                directive = b""
        elif include := _INCLUDE.match(line):
            directive = include[0]
        elif is_own[-1] and line.strip():
            kept.append(line)
    return b"\n".join([*kept, b""]) if inlined else None


def with_own_headers(bench: Bench, command: Command, text: bytes, budget: Budget) -> bytes | None:
    """None where there are none, or the compiler cannot preprocess."""
    at = command.driver_index
    if at is None or not (_INCLUDE.search(text) or "-include" in command.words):
        return None
    outputs = [f for f in command.optional_flags() if _REPLACED_BY_E.fullmatch(command.words[f[0]])]
    words = command.without(outputs).words
    flags = [word for word in words[at + 1 :] if not _REPLACED_BY_E.fullmatch(word)]
    keep_includes = ["-Xcompiler", "-dI"] if words[at].endswith("nvcc") else ["-dI"]
    words = [*words[: at + 1], *flags, "-E", *keep_includes, "-o", _OUTPUT]
    with bench.workspace(text) as workspace:
        argv = replace(command, words=words).for_scratch(workspace.candidate)
        result = attempt(argv, workspace.folder, budget)
        output = workspace.folder / _OUTPUT
        if result.end != "finished" or not output.is_file():
            return None
        return fold_system_headers(output.read_bytes())
