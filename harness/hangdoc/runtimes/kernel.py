"""Waits that a system call shows by itself: children, descriptors, signals and sleeps."""

from hangdoc.model import Syscall
from hangdoc.runtimes.bystanders import does_users_work
from hangdoc.runtimes.descriptors import (
    MULTIPLEXERS,
    external,
    is_sleep,
    open_file,
    wait_on_descriptors,
)
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Holder, Order, Wait

ORDER = Order.KERNEL

_SIGALRM, _SIGCHLD, _BY_PID = 14, 17, 1
_BETWEEN_PROCESSES = ("semop", "semtimedop", "msgsnd", "msgrcv", "mq_timedsend", "mq_timedreceive")


def wait_for_children(
    actor: Actor, inner_pid: int | None, scene: Scene, inferred: bool = False
) -> Wait | None:
    """For the child that the process knows as `inner_pid`, or else for any."""
    nested = actor.process.inner_pid is not None
    children = [
        child
        for child in scene.children(actor.family)
        if inner_pid in (None, child.process.inner_pid if nested else child.process.pid)
    ]
    live = [child for child in children if child.main]
    if not live:
        return None
    return Wait(
        live[0].label if len(live) == 1 else f"any of {len(live)} child processes",
        "child",
        [Holder(child.main) for child in live if child.main],
        any_holder=True,
        # Any thread may call exit().
        conceivable=[child.threads for child in live],
        inferred=inferred or len(live) < len(children),
    )


def _child_wait(actor: Actor, call: Syscall, scene: Scene) -> Wait | None:
    if actor.awaits and actor.awaits.primitive == "child":
        wait = wait_for_children(actor, actor.awaits.owner, scene, inferred=True)
        if wait:
            wait.polls, wait.timeout_s = True, actor.awaits.timeout_s
        return wait
    first, second = ((value + 2**31) % 2**32 - 2**31 for value in [*call.args, 0, 0][:2])
    if call.name == "wait4":
        return wait_for_children(actor, first if first > 0 else None, scene, inferred=first < -1)
    if call.name == "waitid":
        return wait_for_children(
            actor, second if first == _BY_PID else None, scene, inferred=first > _BY_PID
        )
    # A shell's `wait` sleeps until SIGCHLD, and vfork until the child calls exec.
    by_signal = (
        call.name in ("sigsuspend", "pause", "sigtimedwait")
        and _SIGCHLD in actor.process.caught_signals
    )
    if by_signal or (call.name in ("vfork", "clone", "clone3") and actor.thread.state == "D"):
        return wait_for_children(actor, None, scene, inferred=True)
    return None


def _descriptor_wait(actor: Actor, call: Syscall, scene: Scene) -> Wait | None:
    several = call.name.startswith(MULTIPLEXERS)
    wait = wait_on_descriptors(actor, call.reads, call.writes, scene, several)
    files = [open_file(actor.family, fd, scene) for fd in call.reads + call.writes]
    # A pidfd, a timerfd or a device may become ready with nobody's help.
    if any(
        file is None or (file.type in ("event", "epoll", "other") and "eventfd" not in file.path)
        for file in files
    ):
        if any(file and "pidfd" in file.path for file in files):
            wait = wait or wait_for_children(actor, None, scene)
        elif does_users_work(actor) and wait is None:
            return None
        if wait:
            wait.inferred = True
    if wait is None and files and all(file and file.type != "file" for file in files):
        return Wait(
            "a wake-up",
            "condition",
            signallers=[scene.everyone(actor.family)],
            inferred=True,
            idle=not does_users_work(actor),
        )
    return wait


def _other_wait(actor: Actor, call: Syscall, scene: Scene) -> Wait | None:
    everyone = [scene.everyone(actor.family)]
    if is_sleep(call):
        return Wait("its sleep to end", "time")
    if call.name in _BETWEEN_PROCESSES:
        return Wait(
            f"another process to end its {call.name}",
            "condition",
            signallers=everyone,
            inferred=True,
        )
    if call.path and actor.thread.state == "S":
        advice = (
            "Opening a FIFO blocks until its other end is opened: start that side first, or open "
            "with O_NONBLOCK."
        )
        wait = external(actor, f"the other end of {call.path} to be opened", advice)
    elif call.name in ("pause", "sigsuspend", "sigtimedwait") or (
        call.name.startswith(MULTIPLEXERS) and not call.reads + call.writes
    ):
        if _SIGALRM in actor.process.caught_signals:
            return Wait("a signal, which may be its own alarm", "condition", timeout_s=0)
        if not does_users_work(actor):
            return Wait("a signal", "condition", idle=True, inferred=True)
        wait = external(
            actor,
            "a signal",
            "Check on whatever should send it. Block the signal before you test for it, so that "
            "it cannot come too early.",
        )
    else:
        return None
    wait.signallers = everyone
    wait.inferred = True
    return wait


def explain(actor: Actor, scene: Scene) -> Wait | None:
    call = actor.thread.syscall
    if actor.task or call is None or actor.is_busy:
        return None
    wait = _child_wait(actor, call, scene)
    if wait is None and actor.thread.state == "D":
        file = next((open_file(actor.family, fd, scene) for fd in call.reads + call.writes), None)
        path = call.path or (file.path if file else f"its {call.name} call")
        return external(
            actor,
            f"the file system or device behind {path}",
            "Check the disk, the mount or the driver: `dmesg` may say more.",
        )
    return wait or _descriptor_wait(actor, call, scene) or _other_wait(actor, call, scene)
