"""Takes snapshots and diagnoses them, such that a fault in either never costs the verdict."""

from dataclasses import dataclass

from hangdoc.capture.options import CaptureOptions
from hangdoc.errors import HangdocError
from hangdoc.model import Diagnosis, Problem, Snapshot

BRIEF_SAMPLE_S = 0.1  # where the verdict does not rest on how threads move


@dataclass(frozen=True)
class Finding:
    snapshot: Snapshot
    diagnosis: Diagnosis


def capture(root_pid: int, options: CaptureOptions) -> Snapshot:
    """A snapshot that at worst holds only the reason why it is empty."""
    try:
        from hangdoc.capture.snapshot import take_snapshot

        return take_snapshot(root_pid, options)
    except HangdocError as error:
        problem = Problem("snapshot", error.cause, root_pid, error.next_step)
    except Exception as error:
        problem = Problem("snapshot", repr(error), root_pid)
    return Snapshot(root_pid, [], problems=[problem])


def explain(snapshot: Snapshot) -> Diagnosis:
    try:
        from hangdoc.diagnose import diagnose

        return diagnose([snapshot])
    except Exception as error:
        return Diagnosis(
            kind="undetermined",
            confidence="unknown",
            summary=f"hangdoc failed to diagnose its snapshot: {error!r}",
            culprits=[],
            edges=[],
            advice="This is a bug in hangdoc. Please report it with the saved run.",
            signature="undetermined",
        )
