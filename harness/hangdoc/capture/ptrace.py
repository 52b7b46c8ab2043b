"""Stops one thread for just as long as it takes to copy its registers and stack."""

import ctypes
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hangdoc.capture.arch import Arch
from hangdoc.capture.libdw import libc
from hangdoc.capture.target import Target

_GETREGS, _DETACH, _SEIZE, _INTERRUPT = 12, 17, 0x4206, 0x4207
_ANY_THREAD = 0x40000000
_PATIENCE_S = 0.5
_SPIN_S = 0.0005


def _wait_for_stop(tid: int) -> int:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < _PATIENCE_S:
        # Peeking first leaves an exit status for the thread's real parent, which may be us.
        event = os.waitid(
            os.P_PID, tid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | _ANY_THREAD
        )
        if event and event.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED):
            return os.waitpid(tid, _ANY_THREAD)[1]
        if event:
            raise ProcessLookupError("the thread exited")
        if waited > _SPIN_S:
            time.sleep(0.0002)
    raise TimeoutError("the thread did not stop")


@contextmanager
def _stopped(tid: int, arch: Arch) -> Iterator[bytes]:
    """Yields the thread's `user_regs_struct`. Raises OSError when it cannot be stopped.

    A thread that never stops cannot be detached either, so call this from a thread that ends.
    """
    ptrace = libc().ptrace
    if ptrace(_SEIZE, tid, None, None) or ptrace(_INTERRUPT, tid, None, None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    status = _wait_for_stop(tid)
    # If a signal arrived first, the stop is its delivery, and it must be passed on.
    pending_signal = os.WSTOPSIG(status) if status >> 16 == 0 else 0
    try:
        registers = ctypes.create_string_buffer(8 * arch.register_count)
        if ptrace(_GETREGS, tid, None, registers):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        yield registers.raw
    finally:
        ptrace(_DETACH, tid, None, pending_signal)


def copy_thread(target: Target, tid: int, arch: Arch, stack_bytes: int) -> tuple[bytes, int, bytes]:
    """Its registers, its stack pointer and the stack above that, all from one stop."""
    slot = arch.register_slots[arch.stack_pointer]
    with _stopped(tid, arch) as registers:
        (top,) = struct.unpack_from("<Q", registers, 8 * slot)
        return registers, top, target.stack_bytes(top, stack_bytes)
