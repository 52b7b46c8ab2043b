"""What a runtime says about one thread or task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from hangdoc.model import Confidence, Frame, Kind, Via
from hangdoc.runtimes.scene import Actor

# A deadline further off than this, like a collective's half hour, is a hang to whoever waits.
FAR_S = 240.0


class Order(IntEnum):
    """Each layer knows better than the next what a wait means."""

    STOPPED = 0
    GIL = 10
    LIBRARY = 20  # CUDA, OpenCL, MPI, a JVM, a compiler
    ACTIVITY = 30  # a thread that spins or polls is not in the wait that it was caught in
    LANGUAGE = 40
    LIBC = 50
    KERNEL = 60


class Holder(NamedTuple):
    actor: Actor
    site: Frame | None = None  # where it took what is waited for


@dataclass
class Cause:
    """The end of a chain of waits that is not a cycle."""

    kind: Kind
    summary: str
    advice: str
    confidence: Confidence = "likely"  # "proven" is kept only if the wait is read and still
    culprits: list[Frame] = field(default_factory=list)  # named before the waiter's own frames
    # What makes two hangs the same one, where the waiter's function does not.
    identity: str | None = None
    details: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Wait:
    """The wait ends once all its holders move (with `any_holder`, one), or any signaller does.

    Signallers come in groups so that thousands of waits can share one list.
    """

    resource: str
    via: Via
    holders: Sequence[Holder] = ()
    any_holder: bool = False
    signallers: Sequence[Sequence[Actor]] = ()
    # Threads that probably will not end the wait, but rule out a proof while they can move.
    conceivable: Sequence[Sequence[Actor]] = ()
    inferred: bool = False
    # Set where the thread wakes or spins as part of this wait, so that neither its movement nor
    # the timeout of its system call means anything.
    polls: bool = False
    # A deadline that the system call does not show. 0: something unseen may end it at any time.
    timeout_s: float | None = None
    drains: bool = False  # it waits for queued work, which its holder is running or holding up
    idle: bool = False  # a worker with nothing to do
    cause: Cause | None = None
    # The cause to give if the holders, which are not part of the program, are not waiting on it.
    stranger: Cause | None = None
    outlook: Cause | None = None  # what to say if nothing is wrong: slow or undetermined
    sentence: str | None = None  # replaces the one made from the fields above
    advice: str | None = None  # for a cycle through this wait
    kind: Kind | None = None  # likewise, where the cycle's shape would give the wrong one
    details: dict[str, str] = field(default_factory=dict)
