"""Where the reproducers that ship with hangdoc are, in a checkout or in an installed wheel."""

import os
import shutil
from functools import cache
from pathlib import Path

from hangdoc.catalog.cache import cached_folder, content_key

_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def bundled_root() -> Path:
    """The folder that holds reproducers/ and csrc/."""
    checkout = _PACKAGE.parents[1]
    installed = _PACKAGE / "bundled"
    if not installed.is_dir():
        return checkout

    def copy_to(folder: Path) -> None:
        ignore = shutil.ignore_patterns("__pycache__")
        for part in installed.iterdir():
            shutil.copytree(part, folder / part.name, ignore=ignore, copy_function=shutil.copyfile)

    # Code under site-packages counts as a library's, never as a culprit, so it runs from a copy.
    return cached_folder("bundled", content_key([], [installed]), copy_to)


def support_env() -> dict[str, str]:
    """Lets a program import the modules in reproducers/support."""
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = [str(bundled_root() / "reproducers" / "support"), *inherited]
    # Absolute, since the program runs in its own folder.
    return {"PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in folders)}
