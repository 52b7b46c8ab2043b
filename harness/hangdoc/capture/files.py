"""Open descriptors: what each is, which locks it holds, and who else has it open."""

import os
import re
import stat
from collections.abc import Iterable

from hangdoc.capture import procfs
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.syscalls import signed32
from hangdoc.model import FileLock, OpenFile, Process

_MAX_DESCRIPTORS = 8192
_LOCK_LINE = re.compile(rb"^lock:\s+\d+: (FLOCK|POSIX|OFDLCK)\s+\w+\s+(READ|WRITE) (-?\d+)", re.M)
_FLAGS_LINE = re.compile(rb"^flags:\s+([0-7]+)", re.M)
_TERMINAL = re.compile(r"/dev/(tty|pts/\d|ptmx|console)")


def _identify(fd: int, link: str, path: str) -> OpenFile:
    if path.startswith(("pipe:", "socket:")):
        return OpenFile(fd, "pipe" if path[0] == "p" else "socket", path, id=path)
    if path.startswith("anon_inode:"):
        return OpenFile(fd, "epoll" if "eventpoll" in path else "event", path)
    if _TERMINAL.match(path):
        return OpenFile(fd, "terminal", path, id=path)
    try:
        info = os.stat(link)
    except OSError:
        return OpenFile(fd, "other", path)
    file_id = f"{info.st_dev}:{info.st_ino}"
    if stat.S_ISFIFO(info.st_mode):
        return OpenFile(fd, "fifo", path, file_id)
    plain = stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)
    return OpenFile(fd, "file" if plain else "other", path, file_id)


def read_files(folder: str, only_paths: set[str] | None = None) -> list[OpenFile]:
    files = []
    for fd in procfs.numbered_entries(f"{folder}/fd")[:_MAX_DESCRIPTORS]:
        link = f"{folder}/fd/{fd}"
        path = procfs.read_link(link)
        if path is None or (only_paths is not None and path not in only_paths):
            continue
        file = _identify(fd, link, path)
        info = procfs.read_bytes(f"{folder}/fdinfo/{fd}")
        if flags := _FLAGS_LINE.search(info):
            mode = int(flags[1], 8) & os.O_ACCMODE
            file.readable, file.writable = mode != os.O_WRONLY, mode != os.O_RDONLY
        file.locks = [
            FileLock(style.decode(), access == b"WRITE", int(pid) if int(pid) > 0 else None)
            for style, access, pid in _LOCK_LINE.findall(info)[:16]
        ]
        files.append(file)
    return files


def awaited_files(process: Process) -> list[OpenFile]:
    """The files that some thread waits to read, write or lock."""
    fds: set[int] = set()
    for thread in process.threads:
        if call := thread.syscall:
            fds.update(call.reads, call.writes)
            if call.name in ("flock", "fcntl"):
                fds.add(signed32(call.args[0]))
    return [file for file in process.files if file.fd in fds]


def find_outsiders(paths: set[str], tree: Iterable[int], deadline: Deadline) -> list[Process]:
    """The processes outside the tree that have one of `paths` open."""
    outsiders = []
    for pid in sorted(set(procfs.numbered_entries("/proc")) - set(tree)) if paths else ():
        if deadline.passed:
            raise TimeoutError("too many processes to search for the other ends of pipes")
        if (files := read_files(f"/proc/{pid}", paths)) and (found := procfs.stat(pid)):
            outsiders.append(Process(pid, found.ppid, found.name, files=files))
    return outsiders
