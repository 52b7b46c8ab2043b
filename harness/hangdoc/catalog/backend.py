"""What a reproducer runs on. Each back end is one module of `hangdoc.catalog.backends`.

The module's name is the back end's. It has one function, `find() -> Backend`, which raises
`Missing` when this machine lacks it.
"""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType

from hangdoc.discovery import modules_of
from hangdoc.errors import HangdocError
from hangdoc.spelling import check_known

_ANSWER_TIMEOUT_S = 60
_IGNORE_CURRENT_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)\n"
_COMPILERS = {"CC": ("C", ("cc", "gcc", "clang")), "CXX": ("C++", ("c++", "g++", "clang++"))}


class Missing(HangdocError):
    """Something is absent. `next_step` is the command that gets it."""

    def __str__(self) -> str:
        return self.cause + (f"\nTo get it: {self.next_step}" if self.next_step else "")


@dataclass(frozen=True)
class Backend:
    detail: str  # what was found: a version, a device, a path
    # Each stands for some words in a case.toml's commands, as `{name}`.
    placeholders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    # Its programs run one at a time under --jobs, since they would share a device.
    exclusive: bool = False


@cache
def backend_modules() -> dict[str, ModuleType]:
    modules = modules_of("hangdoc.catalog.backends")
    return {module.__name__.rpartition(".")[2].replace("_", "-"): module for module in modules}


def backend_name(text: str, where: str = "") -> str:
    """The back end that a person's spelling means."""
    name = text.strip().lower()
    check_known(name, backend_modules(), "back end", where)
    return name


@cache
def probe(name: str) -> Backend | Missing:
    try:
        backend: Backend = backend_modules()[name].find()
    except Missing as missing:
        return missing
    return backend


def need_program(name: str, get: str) -> str:
    """The path of a program on PATH."""
    if path := shutil.which(name):
        return path
    raise Missing(f"{name} is not on PATH", get)


def need_module(name: str, get: str) -> list[Path]:
    """Check for a Python module without importing it. Returns its folders, if it is a package."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise Missing(f"the Python module {name} is not installed", get)
    return [Path(folder) for folder in spec.submodule_search_locations or ()]


def need_compiler(variable: str) -> list[str]:
    """The words that start the compiler: those of $CC or $CXX, or else the system's."""
    language, usual_names = _COMPILERS[variable]
    if words := os.environ.get(variable, "").split():
        return [need_program(words[0], f"unset {variable}"), *words[1:]]
    if path := next(filter(None, map(shutil.which, usual_names)), None):
        return [path]
    raise Missing(f"there is no {language} compiler on PATH", "sudo apt install build-essential")


def ask_python(code: str, get: str) -> str:
    """What `code` prints in a new interpreter, where a driver's crash or hang cannot hurt hangdoc.

    If it fails, the last line of its errors says what is missing.
    """
    try:
        answer = subprocess.run(
            [sys.executable, "-c", _IGNORE_CURRENT_FOLDER + code],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise Missing(f"its library did not answer within {_ANSWER_TIMEOUT_S} s", get) from None
    if answer.returncode:
        last_line = answer.stderr.strip().rpartition("\n")[2]
        raise Missing(last_line or f"loading it ended with status {answer.returncode}", get)
    return answer.stdout.strip()


def pip_install(*requirements: str) -> str:
    """The command that installs packages where this hangdoc will find them."""
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
