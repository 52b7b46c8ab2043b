"""Chapel: saves the source that a failed @assertOnGpu names, since no process is left to read."""

import os
import re

from hangdoc.capture.aftermath import Ending
from hangdoc.capture.deadline import Deadline
from hangdoc.capture.memory import Memory
from hangdoc.capture.sources import save_lines
from hangdoc.capture.target import Target
from hangdoc.model import Frame, Process
from hangdoc.model.chapel import EXTRA, OffGpu

_HALT = re.compile(r"^(\S.*\.chpl):(\d{1,9}): error: assertOnGpu\(\) failed", re.MULTILINE)
_LINES_BEFORE = 60


def collect_after_failure(ending: Ending, _deadline: Deadline) -> None:
    if halt := _HALT.search(ending.snapshot.output_tail):
        file, line = os.path.abspath(os.path.join(ending.cwd, halt[1])), int(halt[2])
        above = (Frame(None, file, n, "chapel") for n in range(line, line - _LINES_BEFORE, -1))
        this_machine = Target(Process(0, 0, ""), Memory.of_file(-1), [])
        save_lines(this_machine, above, ending.snapshot.sources)
        ending.snapshot.set_extra(EXTRA, OffGpu(file, line))
