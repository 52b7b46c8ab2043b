"""Folders in the user's cache that are named by their inputs and filled once."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hangdoc.errors import HangdocError
from hangdoc.store import user_cache

# Larger inputs, such as compilers and drivers, are recognised by their size and date.
_MAX_HASHED_BYTES = 1 << 20
_COMPLETE = ".complete"


def content_key(words: Iterable[str], paths: Iterable[Path]) -> str:
    """Changes when a word does, or a file, or any file under a folder."""
    digest = hashlib.sha256(repr(list(words)).encode(errors="backslashreplace"))
    for path in paths:
        for file in _files_in(path):
            digest.update(os.fsencode(file) + b"\0" + hashlib.sha256(_identity(file)).digest())
    return digest.hexdigest()[:16]


def _files_in(path: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))


def _identity(file: Path) -> bytes:
    try:
        status = file.stat()
        if status.st_size > _MAX_HASHED_BYTES:
            return b"%d %d" % (status.st_size, status.st_mtime_ns)
        return file.read_bytes()
    except OSError:
        return b""


def cache_path(purpose: str, key: str) -> Path:
    return user_cache() / purpose / key


def cached_folder(purpose: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `fill` is first asked to fill unless some run already has.

    It is filled in place, under a lock, since compilers write its path into what they build.
    """
    folder = cache_path(purpose, key)
    try:
        if (folder / _COMPLETE).exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)  # left by a failure or an interruption
                folder.mkdir()
                fill(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise HangdocError(
            f"{folder}: cannot be written: {error.strerror or error}",
            "Set XDG_CACHE_HOME to a folder that can be.",
        ) from None
    return folder
