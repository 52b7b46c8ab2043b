"""flock and fcntl locks, and lock files that a program polls."""

from hangdoc.model import OpenFile
from hangdoc.model.python import Awaited
from hangdoc.runtimes.descriptors import Opening, external, open_file, openings
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

ORDER = Order.KERNEL - 1

_LOCK_SHARED = 1
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_WAITING_FCNTLS = {7: "POSIX", 38: "OFDLCK"}
_CYCLE_ADVICE = (
    "Release the lock on {path} before you wait for something else that needs it, or pass the "
    "open descriptor down so that it is not locked twice."
)
_STRANGER_ADVICE = "Let that process finish or end it, or take the lock with a timeout."


def _held_by(actor: Actor, path: str, holding: list[Opening], outsiders: list[str]) -> Wait | None:
    resource = f"the lock on {path}"
    if outsiders:
        return external(
            actor, resource, _STRANGER_ADVICE, f"{outsiders[0]}, outside this program, holds it."
        )
    families = list(dict.fromkeys(family for family, _ in holding if family.main))
    if not families:
        return None
    wait = Wait(
        resource,
        "lock",
        [Holder(family.main) for family in families if family.main],
        # The kernel records a process; any of its threads could let go.
        conceivable=[family.threads for family in families],
        signallers=[
            [a for a in f.threads if a is not f.main and a.user_frames]
            for f in families
            if f is actor.family
        ],
        advice=_CYCLE_ADVICE.format(path=path),
    )
    takers = {lock.pid for _, file in holding for lock in file.locks} - {None}
    pids = {family.process.pid for family in families}
    # A shell keeps a lock on purpose after flock(1) has taken it and exited.
    by_design = any(family.process.name in _SHELLS for family in families)
    if takers and not takers & pids and not by_design:
        wait.stranger = Cause(
            "abandoned-lock",
            f"{actor.label} waits for {resource}{actor.where}.\nThe process that took it has let "
            f"go or is gone, but {families[0].label} inherited the descriptor and keeps it locked.",
            "Unlock explicitly (LOCK_UN) rather than by closing, and close the descriptor in "
            "children straight after the fork.",
        )
    elif all(family.process.adopted for family in families):
        why = f"{families[0].label}, which has left the process tree, holds it."
        wait.stranger = external(actor, resource, _STRANGER_ADVICE, why).cause
    return wait


def _kernel_lock(actor: Actor, file: OpenFile, style: str, shared: bool, scene: Scene) -> Wait:
    def conflicts(other: OpenFile, family: Family | None) -> bool:
        if family is actor.family and (other.fd == file.fd or style == "POSIX"):
            return False
        locks = (lock for lock in other.locks if (lock.style == "FLOCK") == (style == "FLOCK"))
        return other.id == file.id and any(lock.exclusive or not shared for lock in locks)

    holding = [
        (f, other) for f, other in openings(actor.family, file.id, scene) if conflicts(other, f)
    ]
    outsiders = [
        f"{process.name} (pid {process.pid})"
        for process in actor.snapshot.outsiders
        if any(conflicts(other, None) for other in process.files)
    ]
    wait = _held_by(actor, file.path, holding, outsiders)
    if wait is None:
        return external(
            actor,
            f"the lock on {file.path}",
            _STRANGER_ADVICE,
            "Its holder belongs to another user or machine.",
        )
    wait.inferred = style != "FLOCK"  # these lock ranges of bytes, which are not compared
    return wait


def _lock_file(actor: Actor, awaited: Awaited, scene: Scene) -> Wait:
    path, tree = awaited.name or "", scene.tree(actor.family)
    # A waiter may open the file on each try, so its own descriptors count only when locked.
    holding = [
        (family, file)
        for family in tree
        for file in family.process.files
        if file.path == path and (file.locks or family is not actor.family)
    ]
    outsiders = [
        f"{p.name} (pid {p.pid})"
        for p in actor.snapshot.outsiders
        if any(f.path == path for f in p.files)
    ]
    cause = Cause(
        "abandoned-lock",
        f"{actor.label} polls for the lock file {path} to go away{actor.where}.\n"
        "No process on this machine has it open, so a run that was killed probably left it behind.",
        f"If nothing else is using it, on this machine or another, delete {path}.",
    )
    others = [
        a for a in scene.everyone(actor.family) if a.user_frames or a.family is not actor.family
    ]
    wait = _held_by(actor, path, holding, outsiders) or Wait(
        f"the lock file {path}", "lock", signallers=[others], cause=cause
    )
    wait.polls = wait.inferred = True
    wait.timeout_s = awaited.timeout_s
    return wait


def explain(actor: Actor, scene: Scene) -> Wait | None:
    call, awaited = actor.thread.syscall, actor.awaits
    if actor.task or call is None:
        return None
    if awaited and awaited.primitive == "lock-file":
        return _lock_file(actor, awaited, scene)
    if awaited and awaited.primitive == "missing-file":
        wait = external(
            actor,
            f"{awaited.name} to appear",
            "Check on whatever should create it, and give the loop a deadline.",
        )
        wait.signallers = [scene.everyone(actor.family)]
        wait.polls = wait.inferred = True
        wait.timeout_s = awaited.timeout_s
        return wait
    if call.name not in ("flock", "fcntl") or len(call.args) < 2:
        return None
    style = "FLOCK" if call.name == "flock" else _WAITING_FCNTLS.get(call.args[1])
    file = open_file(actor.family, call.args[0] & 0xFFFFFFFF, scene)
    if style is None or file is None:
        return None
    return _kernel_lock(
        actor, file, style, style == "FLOCK" and call.args[1] == _LOCK_SHARED, scene
    )
