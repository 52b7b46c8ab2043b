"""Lets a reducer work on the input, and keeps every step forward."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from hangdoc.errors import HangdocError
from hangdoc.reduce.command import Command
from hangdoc.reduce.head_start import try_large_cuts
from hangdoc.reduce.judge import Judge
from hangdoc.reduce.reducers import Reducer
from hangdoc.reduce.server import serving
from hangdoc.reduce.text import laid_out, line_count, looks_whole, weight
from hangdoc.report.safe import last_lines
from hangdoc.watch.keeper.family import Family, send_signal

# Every candidate that hangs costs a whole budget. Once the input fits on a screen, it is not worth
# going on when that many of them have together gained less than this.
_SMALL_BYTES, _RECENT_HANGS, _LEAST_GAIN_BYTES = 1500, 20, 60


class Steps:
    """Inputs that hang, each smaller than the one before."""

    def __init__(self, first: bytes, on_step: Callable[[bytes], None]) -> None:
        self.texts = [first]
        self._on_step = on_step
        self._weights: list[int] = []  # of the best, after each candidate that hung
        self._seen: set[int] = set()
        self._lock = threading.Lock()

    def offer(self, text: bytes) -> None:
        with self._lock:
            if hash(text) in self._seen:
                return
            self._seen.add(hash(text))
            best = self.texts[-1]
            if (weight(text), line_count(text)) < (weight(best), line_count(best)):
                self.texts.append(text)
                self._on_step(text)
            self._weights.append(weight(self.texts[-1]))

    @property
    def only_nibbles(self) -> bool:
        recent = self._weights[-_RECENT_HANGS:]
        return (
            len(recent) == _RECENT_HANGS
            and recent[-1] < _SMALL_BYTES
            and recent[0] - recent[-1] < _LEAST_GAIN_BYTES
        )


def _run(argv: list[str], folder: Path, should_stop: Callable[[], bool]) -> None:
    log = folder.with_name("reducer.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder.parent)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not should_stop():
            try:
                status = process.wait(0.2)
            except subprocess.TimeoutExpired:
                continue
            if status:
                said = "\n".join(last_lines(log.read_text(errors="replace"), 8))
                raise HangdocError(f"{Path(argv[0]).name} failed with status {status}", said)
            return
    finally:
        if process.poll() is None:
            send_signal([-process.pid, *Family(process.pid).members()], signal.SIGKILL)
            process.wait()


def shrink(reducer: Reducer, judge: Judge, command: Command, steps: Steps, scratch: Path) -> None:
    first = steps.texts[-1]
    braced = looks_whole(first) and judge.hangs(command, laid_out(first))

    def still_hangs(text: bytes, is_unwanted: Callable[[], bool] = lambda: False) -> bool:
        if braced and not looks_whole(text):
            return False
        text = laid_out(text) if braced else text
        if hangs := judge.hangs(command, text, is_unwanted):
            steps.offer(text)
        return hangs

    if braced:
        try_large_cuts(laid_out(first), still_hangs)
    file = scratch / "reducer" / "input" / f"input{''.join(command.file.suffixes[-1:])}"
    file.parent.mkdir(parents=True)
    file.write_bytes(laid_out(steps.texts[-1]) if braced else first)
    with serving(scratch, file.name, still_hangs) as test:
        argv = reducer.command(test, file, judge.bench.jobs, braced)
        _run(argv, file.parent, lambda: steps.only_nibbles)
