"""Answers the questions of `ask.py`, and gives up on one whose asker the reducer has killed."""

import os
import select
import shlex
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hangdoc.reduce import ask

# Given a candidate, and a way to learn that its answer is no longer wanted.
Predicate = Callable[[bytes, Callable[[], bool]], bool]


@contextmanager
def serving(folder: Path, name: str, predicate: Predicate) -> Iterator[Path]:
    """Yields a program that tests the file `name` of the folder that it is run in."""

    class Question(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            size = int.from_bytes(self.rfile.read(8), "little")
            text = self.rfile.read(size)
            if size and len(text) == size and predicate(text, self._has_hung_up):
                with suppress(ConnectionError):
                    self.wfile.write(ask.YES)

        def _has_hung_up(self) -> bool:
            return bool(select.select([self.connection], [], [], 0)[0])

    test = folder / "still-hangs"
    words = [sys.executable, "-I", "-S", ask.__file__, str(folder), name]
    test.write_bytes(os.fsencode(f"#!/bin/sh\nexec {shlex.join(words)}\n"))
    test.chmod(0o700)
    handle = os.open(folder, os.O_PATH)
    try:
        short_path = f"/proc/self/fd/{handle}/{ask.SOCKET_NAME}"
        server = socketserver.ThreadingUnixStreamServer(short_path, Question)
    finally:
        os.close(handle)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield test
        finally:
            server.shutdown()
