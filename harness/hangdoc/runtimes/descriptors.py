"""Waits on pipes, sockets and terminals: who has the other end."""

from hangdoc.model import OpenFile, Syscall
from hangdoc.runtimes.bystanders import may_use_descriptors
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import FAR_S, Cause, Holder, Wait

MULTIPLEXERS = ("poll", "ppoll", "select", "pselect", "epoll")
_MAX_HOLDERS_A_PROCESS = 8
_STREAMS = {0: "standard input", 1: "standard output", 2: "standard error"}
_FULL_ADVICE = (
    "Read while you wait: use Popen.communicate(), drain every pipe from its own thread, or empty "
    "the queue before join(). A full pipe blocks its writer."
)
_EMPTY_ADVICE = (
    "Close every copy of the write end that you do not use, and flush what the other side waits "
    "for, before you wait. A reader sees the end only when all writers have closed."
)
_TERMINAL_ADVICE = (
    "Answer it, or run it so that it cannot ask: give it its non-interactive flag, or "
    "standard input from /dev/null."
)
_DAEMON_ADVICE = (
    "A daemon keeps the pipes that it inherits open: redirect its output when it starts, or wait "
    "for the command's exit rather than for the end of its output."
)
_PEER_ADVICE = "Check on the other end, and give this call a timeout."

Opening = tuple[Family, OpenFile]


def is_sleep(call: Syscall) -> bool:
    watches_nothing = call.name.startswith(MULTIPLEXERS) and not (call.reads or call.writes)
    return call.timed and (call.name.endswith("nanosleep") or watches_nothing)


def openings(family: Family, file_id: str | None, scene: Scene) -> list[Opening]:
    """Every descriptor in the tree that refers to one file, pipe or socket."""

    def index() -> dict[str, list[Opening]]:
        found: dict[str, list[Opening]] = {}
        for other in scene.tree(family):
            for file in other.process.files:
                found.setdefault(file.id, []).append((other, file))
        return found

    return (
        scene.once(("openings", family.snapshot_index), index).get(file_id, []) if file_id else []
    )


def open_file(family: Family, fd: int, scene: Scene) -> OpenFile | None:
    return scene.once(("files", family), lambda: {f.fd: f for f in family.process.files}).get(fd)


def external(actor: Actor, resource: str, advice: str, why: str = "") -> Wait:
    summary = f"{actor.label} waits for {resource}{actor.where}."
    cause = Cause("external-wait", f"{summary}\n{why}" if why else summary, advice)
    return Wait(resource, "ipc", cause=cause)


def _resource(file: OpenFile, writing: bool) -> str:
    if file.listening:
        return f"a connection on {file.address or 'its socket'}"
    what = {
        "terminal": f"the terminal {file.path}",
        "fifo": f"the FIFO {file.path}",
        "socket": f"its socket to {file.address}" if file.address else "a socket",
        "pipe": "a pipe",
    }.get(file.type, file.path)
    stream = _STREAMS.get(file.fd, f"fd {file.fd}")
    return f"{'room in' if writing else 'input from'} {what} ({stream})"


def _is_other_end(file: OpenFile, other: OpenFile, writing: bool) -> bool:
    if file.type == "socket":
        return other.id == file.peer_id
    return other.id == file.id and (other.readable if writing else other.writable)


def _other_ends(
    actor: Actor, file: OpenFile, writing: bool, scene: Scene
) -> dict[Family, set[int]]:
    ends: dict[Family, set[int]] = {}
    if file.type in ("pipe", "fifo", "socket"):
        for family, other in openings(actor.family, file.peer_id or file.id, scene):
            if _is_other_end(file, other, writing):
                ends.setdefault(family, set()).add(other.fd)
    return ends


def _outside(
    actor: Actor, file: OpenFile, writing: bool, ends: dict[Family, set[int]]
) -> Wait | None:
    """The wait, if something that is not part of the program can end it."""
    resource = _resource(file, writing)
    if file.type == "terminal":
        prompt = actor.snapshot.output_tail.rpartition("\n")[2].strip()[-120:]
        why = (
            f"The last thing printed was: {prompt}"
            if prompt
            else "Any prompt that it printed went to a pipe or a file."
        )
        return external(actor, resource, _TERMINAL_ADVICE, "" if writing else why)
    outsiders = [
        f"{process.name} (pid {process.pid})"
        for process in actor.snapshot.outsiders
        if any(_is_other_end(file, other, writing) for other in process.files)
    ]
    if outsiders:
        return external(
            actor,
            resource,
            _PEER_ADVICE,
            f"The other end belongs to {outsiders[0]}, outside this program.",
        )
    if not ends and file.type in ("pipe", "fifo", "socket"):
        return external(actor, resource, _PEER_ADVICE)
    return None


def _sleeps_for_long(family: Family) -> bool:
    calls = (actor.thread.syscall for actor in family.threads)
    return all(
        call and (call.name == "pause" or (is_sleep(call) and (call.timeout_s or 0) >= FAR_S))
        for call in calls
    )


def _inside(
    actor: Actor, file: OpenFile, writing: bool, ends: dict[Family, set[int]], scene: Scene
) -> Wait:
    users = {
        family: may_use_descriptors(frozenset(fds), family, scene) for family, fds in ends.items()
    }
    others = [family for family in ends if family is not actor.family]
    holders = [
        Holder(user)
        for family in others or [actor.family]
        for user in [u for u in users[family] if u.task is None and u is not actor][
            :_MAX_HOLDERS_A_PROCESS
        ]
    ]
    wait = Wait(
        _resource(file, writing),
        "ipc",
        holders or [Holder(actor)],
        any_holder=True,
        signallers=list(users.values()),
        conceivable=[family.threads for family in ends],
        # A socket may have a timeout that no one can see, anyone may open a FIFO, and a signal
        # handler may write to a pipe of the process's own.
        inferred=file.type != "pipe" or (not others and not writing),
        advice=_FULL_ADVICE if writing else _EMPTY_ADVICE,
    )
    if others and all(map(_sleeps_for_long, others)):
        why = f"The other end belongs to {others[0].label}, which sleeps and is not waiting on it."
        wait.stranger = external(actor, wait.resource, _PEER_ADVICE, why).cause
    if others and all(family.process.adopted for family in others):
        why = (
            f"The other end belongs to {others[0].label}, which has left the process tree and "
            "runs on by itself."
        )
        advice = _PEER_ADVICE if file.type == "socket" else _DAEMON_ADVICE
        wait.stranger = external(actor, wait.resource, advice, why).cause
    return wait


def loop_input(actor: Actor, scene: Scene) -> Wait | None:
    """What an idle event loop's descriptors wait for; for one of its tasks, that task's own."""
    call, idle = actor.thread.syscall, actor.thread.python.awaits if actor.thread.python else None
    if call is None or idle is None:
        return None
    own = actor.awaits.fd if actor.task and actor.awaits else None
    reads, writes = (
        [fd for fd in fds if fd != idle.fd and own in (None, fd)]
        for fds in (call.reads, call.writes)
    )
    # Where the wake-up descriptor is not known, any of the process's own may be it.
    if wait := wait_on_descriptors(actor, reads, writes, scene, several=idle.fd is None):
        wait.inferred = True
    return wait


def wait_on_descriptors(
    actor: Actor, reads: list[int], writes: list[int], scene: Scene, several: bool
) -> Wait | None:
    """None where nothing but the process's own wake-up descriptors is watched."""
    inside, outside = [], []
    for fd, writing in [(fd, True) for fd in writes] + [(fd, False) for fd in reads]:
        if file := open_file(actor.family, fd, scene):
            ends = _other_ends(actor, file, writing, scene)
            if wait := _outside(actor, file, writing, ends):
                outside.append(wait)
            elif ends and not (several and [*ends] == [actor.family]):
                inside.append(_inside(actor, file, writing, ends, scene))
    if not inside and not outside:
        return None
    # Whichever descriptor becomes ready first ends the wait.
    wait = (outside or inside)[0]
    wait.any_holder = True
    wait.inferred |= several and len(reads) + len(writes) > len(inside)
    wait.inferred |= any(other.inferred for other in inside)
    wait.holders = list(dict.fromkeys(holder for other in inside for holder in other.holders))
    wait.signallers = [group for other in inside for group in other.signallers]
    wait.conceivable = [group for other in inside for group in other.conceivable]
    return wait
