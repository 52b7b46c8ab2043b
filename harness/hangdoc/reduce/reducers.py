"""The reducers that hangdoc can drive, and how each is started."""

import json
import os
import shutil
import sysconfig
from pathlib import Path
from typing import NamedTuple

from hangdoc.catalog.backend import Missing

HOW_TO_GET = {
    "cvise": "sudo apt install cvise",
    "shrinkray": "pipx install shrinkray  # needs Python 3.12 or later",
}
_NO_TIMEOUT_S = 10**6  # the predicate ends its own compiles, and must do so first

# C-Vise's usual schedule parses the input with clang, which may hang on it just as well, and ends
# by respelling names and numbers, each step of which costs a whole budget. These passes only cut.
_CUT_LINES = [{"pass": "lines", "arg": depth} for depth in ("0", "1", "2", "4", "10")]
_CUT_BRACKETS = [{"pass": "balanced", "arg": arg} for arg in ("curly", "curly-inside", "parens")]
_BRACED_PASSES = {
    "first": _CUT_LINES,
    "main": [*_CUT_BRACKETS, *_CUT_LINES],
    "last": [{"pass": "clex", "arg": "rm-toks-3"}, *_CUT_LINES],
}
_OTHER_PASSES = {
    "first": [],
    "main": [{"pass": "lines", "arg": "None"}, {"pass": "balanced", "arg": "parens-inside"}],
    "last": [],
}


class Reducer(NamedTuple):
    name: str
    path: str

    def command(self, test: Path, file: Path, jobs: int, braced: bool) -> list[str]:
        """To be run in the folder of `file`. `braced` is for languages that look like C."""
        if self.name == "cvise":
            passes = file.with_name("passes.json")
            passes.write_text(json.dumps(_BRACED_PASSES if braced else _OTHER_PASSES))
            options = f"--n {jobs} --timeout {_NO_TIMEOUT_S} --tidy --skip-key-off --shaddap"
            return [
                self.path,
                *options.split(),
                f"--pass-group-file={passes}",
                str(test),
                file.name,
            ]
        options = (
            f"--parallelism {jobs} --timeout {_NO_TIMEOUT_S} --ui basic --input-type basename "
            "--formatter none --no-clang-delta --no-history --trivial-is-not-error"
        )
        return [self.path, *options.split(), str(test), file.name]


def find_reducer(wanted: str | None = None) -> Reducer:
    """On PATH, or installed beside hangdoc."""
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    names = [wanted] if wanted else list(HOW_TO_GET)
    for name in names:
        if path := shutil.which(name, path=folders):
            return Reducer(name, os.path.abspath(path))
    raise Missing(
        f"`hangdoc reduce` needs {' or '.join(names)}, and found no such program",
        ", or: ".join(HOW_TO_GET[name] for name in names),
    )
