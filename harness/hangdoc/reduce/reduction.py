"""One reduction, from the first look at the original to the confirmed result."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path

from hangdoc.errors import HangdocError
from hangdoc.model import Snapshot
from hangdoc.reduce.attempt import Budget
from hangdoc.reduce.baseline import establish
from hangdoc.reduce.command import Command
from hangdoc.reduce.headers import with_own_headers
from hangdoc.reduce.judge import Bench, Judge
from hangdoc.reduce.reducers import Reducer
from hangdoc.reduce.shrink import Steps, shrink
from hangdoc.reduce.text import line_count
from hangdoc.report.text import counted
from hangdoc.store import write_output


class Reduction:
    """`text` and `command` are the best so far, and `output` always holds that text.

    Creating one refuses an input that does not hang, before anything is written.
    """

    def __init__(
        self,
        bench: Bench,
        command: Command,
        text: bytes,
        budget: Budget,
        output: Path,
        say: Callable[[str], None],
    ) -> None:
        self._started, self._say = time.monotonic(), say
        self.original_command, self.original_text, self.output = command, text, output
        self.command, self.text = command, text
        self.confirmation: Snapshot | None = None
        self.baseline = establish(bench, command, text, budget)
        self._judge = Judge(bench, self.baseline.hang, budget)
        if self._judge.hangs(command, b"\n"):
            raise HangdocError(
                f"the command hangs just the same when {command.file} is empty",
                "Reduce the file that holds the cause.",
            )
        say(f"hangs in {self.baseline.hang}")
        if ends_after_s := self.baseline.ends_after_s:
            say(f"it is slow rather than stuck: it ends after {ends_after_s:.1f} s of CPU")
        self._keep(text)

    def _keep(self, text: bytes) -> None:
        write_output(str(self.output.absolute()), text)
        self.text = text
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        self._say(
            f"{minutes}:{seconds:02}  {counted(line_count(text), 'line')}, "
            f"{counted(len(text), 'byte')}, after {counted(self._judge.bench.compiles, 'compile')}"
        )

    def run(self, reducer: Reducer, scratch: Path) -> None:
        bench, long_budget = self._judge.bench, self.baseline.long_budget
        whole = with_own_headers(bench, self.command, self.text, long_budget)
        if whole and self._judge.hangs(self.command, whole):
            self._say("preprocessed your own headers into it")
            self._keep(whole)
        steps = Steps(self.text, self._keep)
        shrink(reducer, self._judge, self.command, steps, scratch)
        self._say(f"checking that it outlasts {long_budget.cpu_s:g} s of CPU")
        self._step_back(steps.texts)
        self._drop_flags()

    def _confirms(self, command: Command, text: bytes) -> bool:
        result = self._judge.bench.run(command, text, self.baseline.long_budget)
        if same := self._judge.is_same_hang(result):
            self.confirmation = result.snapshot
        return same

    def _step_back(self, texts: Sequence[bytes]) -> None:
        """To the last step that hangs for as long as the original was seen to."""
        if self._confirms(self.command, texts[-1]):
            return
        self._say("it does not, so going back to the last step that does")
        first_to_end = bisect_left(
            texts[:-1], True, key=lambda text: not self._confirms(self.command, text)
        )
        self._keep(texts[max(0, first_to_end - 1)])

    def _drop_flags(self) -> None:
        """All at once, or else each half in turn."""
        pending, dropped = [self.command.optional_flags()], list[range]()
        while pending:
            flags = pending.pop()
            if flags and self._judge.hangs(self.command.without([*dropped, *flags]), self.text):
                dropped += flags
            elif len(flags) > 1:
                pending += [flags[: len(flags) // 2], flags[len(flags) // 2 :]]
        if dropped and self._confirms(shorter := self.command.without(dropped), self.text):
            self._say(f"dropped {counted(len(dropped), 'flag')}")
            self.command = shorter
