"""The standard libraries of C++ and Rust: futures, channels, and locks that record no owner."""

import re

from hangdoc.runtimes.glibc import signal_wait
from hangdoc.runtimes.ownerless import guess_holder
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Holder, Order, Wait

ORDER = Order.LIBC - 1

_CPP_FUTURE = re.compile(r"_M_futex_wait_until|__future_base|std::(__1::)?(shared_)?future::")
_RUST_LOCK = re.compile(r"(Mutex|RwLock)\b.*_contended|Once::call|parking_lot.*lock_\w*slow")
_RUST_CHANNEL = re.compile(r"::mp[ms]c::|crossbeam_channel")
_RUST_CONDITION = re.compile(r"Condvar|Barrier|::park\b")
_RUST_WAIT, _RUST_CONTENDED = 0x89, 2
_RUNS_A_TASK = re.compile(r"packaged_task|_Task_state|_Function_handler|FnOnce\b.*vtable")
_WAITS_FOR_A_RESULT = re.compile(
    f"{_CPP_FUTURE.pattern}|{_RUST_CHANNEL.pattern}|condition_variable"
)


def _serving_function(actor: Actor) -> str | None:
    """For a pool's worker in the middle of a task: the loop that took the task from its queue."""
    frames, users = actor.frames, set(actor.user_frames)
    for index in reversed(range(len(frames))):
        if _RUNS_A_TASK.search(frames[index].function or "") and users.intersection(frames[:index]):
            loop = next((frame for frame in frames[index:] if frame in users), None)
            if loop:
                return loop.function or loop.module
    return None


def _inside_own_pool(actor: Actor, scene: Scene) -> Wait | None:
    loop = _serving_function(actor) if actor is not actor.family.main else None
    if loop is None:
        return None
    pool = scene.once(
        ("pool", actor.family, loop),
        lambda: [
            o
            for o in actor.family.threads
            if any((f.function or f.module) == loop for f in o.user_frames)
        ],
    )
    # An idle worker would have taken the task, had there been one.
    if not scene.once(
        ("pool is full", actor.family, loop), lambda: all(map(_serving_function, pool))
    ):
        return None
    wait = signal_wait(actor, "the result of another task", scene)
    wait.via, wait.holders = "work", [Holder(actor)]
    wait.any_holder = wait.inferred = wait.drains = True
    wait.sentence = (
        f"{actor.label} is running a pool's task and waits for another's result{actor.where}. "
        f"None of the pool's {len(pool)} workers is free to run that."
    )
    wait.advice = (
        "Do not wait inside a pool for other work on the same pool: use a second pool, run the "
        "inner work inline, or have the waiting worker run queued tasks."
    )
    return wait


def explain(actor: Actor, scene: Scene) -> Wait | None:
    futex = actor.thread.futex
    if actor.task or futex is None or actor.is_busy:
        return None
    if actor.inside(_RUST_LOCK):
        sort = "RwLock" if actor.inside(re.compile("RwLock")) else "Mutex"
        wait = guess_holder(actor, futex.symbol or f"a {sort}", scene)
        wait.advice = (
            "Drop the guard before you lock again or wait for another thread; a temporary in a "
            "`match` or `if let` lives to its end. A second read() queues behind a waiting writer."
        )
        return wait
    if actor.inside(_WAITS_FOR_A_RESULT) and (nested := _inside_own_pool(actor, scene)):
        return nested
    if actor.inside(_CPP_FUTURE) and futex.expected >> 31:
        wait = signal_wait(actor, "the result of a future", scene)
        wait.advice = "Set the promise on every path, with set_exception on the failing ones."
        return wait
    if actor.inside(_RUST_CHANNEL):
        wait = signal_wait(actor, "a channel", scene)
        wait.advice = (
            "Drop every Sender that you no longer use: a receiver waits while one is alive."
        )
        return wait
    if actor.inside(_RUST_CONDITION):
        return signal_wait(actor, "a notify", scene)
    stripped = not any(frame.function for frame in actor.user_frames)
    if (
        stripped
        and actor.user_frames
        and (futex.operation, futex.expected) == (_RUST_WAIT, _RUST_CONTENDED)
    ):
        return guess_holder(actor, "a Mutex", scene)
    return None
