"""The start of hangdoc as a process: `python -m hangdoc`, and the script behind bin/hangdoc."""

import gc
import io
import os
import resource
import sys

# Modules and snapshots are many objects and few cycles. The default is 700.
_OBJECTS_PER_COLLECTION = 50_000


def _buffer_output() -> None:
    """PYTHONUNBUFFERED is for the target. Under it, Python drops the rest of a short write."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and isinstance(stream.buffer, io.RawIOBase):
            buffer = io.BufferedWriter(stream.buffer)
            text = io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, text)


def run() -> int:
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        sys.dont_write_bytecode = True  # Python would keep a file that was cut short, and load it

    _buffer_output()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    from hangdoc.cli import launcher, main

    launcher.restore_environment()
    status = main()
    gc.freeze()  # or Python would search all that is left for cycles, only to exit
    if sys.flags.inspect and not sys.flags.interactive:  # PYTHONINSPECT is for the target
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status)
    return status


if __name__ == "__main__":
    sys.exit(run())
