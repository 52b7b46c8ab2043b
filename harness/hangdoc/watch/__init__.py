"""Starts a command, notices when it is stuck, has it diagnosed, and ends its whole tree."""

from hangdoc.watch.options import WatchOptions
from hangdoc.watch.session import watch_command

__all__ = ["WatchOptions", "watch_command"]
