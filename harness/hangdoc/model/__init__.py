"""The data that hangdoc saves: snapshots, diagnoses, results and runs.

These types are format 1 of a saved run. A field may be added, with a default; none may be
renamed, removed or given another meaning.
"""

from hangdoc.model.diagnosis import Confidence, Diagnosis, Edge, Kind, Node, Via
from hangdoc.model.frame import Frame
from hangdoc.model.run import FORMAT, Expectation, Machine, Outcome, Result, Run
from hangdoc.model.snapshot import (
    Crash,
    FileLock,
    Futex,
    OpenFile,
    Problem,
    Process,
    Snapshot,
    Syscall,
    Thread,
    Tick,
)

__all__ = [
    "FORMAT",
    "Confidence",
    "Crash",
    "Diagnosis",
    "Edge",
    "Expectation",
    "FileLock",
    "Frame",
    "Futex",
    "Kind",
    "Machine",
    "Node",
    "OpenFile",
    "Outcome",
    "Problem",
    "Process",
    "Result",
    "Run",
    "Snapshot",
    "Syscall",
    "Thread",
    "Tick",
    "Via",
]
