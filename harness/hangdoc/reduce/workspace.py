"""A place to compile one candidate at a time."""

import os
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path

_LEVELS_MIRRORED = 4
_MAX_NEIGHBOURS = 5000


class Workspace:
    """The candidate lies among links to the original's neighbours, so `#include "../x.h"` and
    `mod x;` still work. The compiler runs elsewhere, so that it never writes through a link."""

    def __init__(self, root: Path, original: Path) -> None:
        original = Path(os.path.abspath(original))
        self.folder = root / "work"
        self.candidate = root / "source" / original.relative_to("/")
        self.candidate.parent.mkdir(parents=True)
        self.candidate.touch()
        for real, mirror in islice(
            zip(original.parents, self.candidate.parents, strict=False), _LEVELS_MIRRORED
        ):
            with suppress(OSError):
                for name in os.listdir(real)[:_MAX_NEIGHBOURS]:
                    with suppress(FileExistsError):
                        (mirror / name).symlink_to(real / name)

    def prepare(self, text: bytes) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        self.candidate.write_bytes(text)
