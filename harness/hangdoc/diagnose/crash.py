"""Describes a fatal signal."""

import signal

from hangdoc.diagnose.findings import Finding
from hangdoc.diagnose.registry import Runtimes
from hangdoc.model import Crash
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Cause

_NAMES = {number.value: number.name for number in signal.Signals}
_BAD_ACCESS = (
    "Check the pointers and handles used there; AddressSanitizer can find the first bad access."
)
_ADVICE = {
    "SIGABRT": "The program gave up by itself: the end of its output should say why.",
    "SIGFPE": "Look for an integer division by zero.",
    "SIGILL": "The code may be built for another processor, or may have run off a function's end.",
}


def _summary(crash: Crash, name: str, actor: Actor | None) -> str:
    if actor is None:
        return f"The command was killed by {name}."
    top = next((f for f in actor.library_top if f.function and f.language == "native"), None)
    address = "" if crash.fault_address is None else f" at address {crash.fault_address:#x}"
    inside = f", inside {top}" if top else ""
    return f"{actor.label} got {name}{address}{actor.where}{inside}."


def find_crash(scene: Scene, runtimes: Runtimes) -> Finding | None:
    snapshot = next((snapshot for snapshot in scene.snapshots if snapshot.crash), None)
    if snapshot is None or (crash := snapshot.crash) is None:
        return None
    name = _NAMES.get(crash.signal, f"signal {crash.signal}")
    families = (family for family in scene.families if family.snapshot is snapshot)
    actor = next(filter(None, (family.thread(crash.tid) for family in families)), None)
    cause = Cause("crash", _summary(crash, name, actor), _ADVICE.get(name, _BAD_ACCESS))
    hidden = runtimes.hidden_cause()
    if hidden and hidden.kind in ("crash", "unsupported-feature"):
        cause, hidden.summary = hidden, f"{cause.summary}\n{hidden.summary}"
    return Finding(cause, [actor] if actor else [])
