"""glibc's locks, told apart by how they use their futex, since libc is usually stripped."""

import re

from hangdoc.model import Futex
from hangdoc.runtimes.abandonment import abandoned
from hangdoc.runtimes.bystanders import does_users_work, workers
from hangdoc.runtimes.initializers import initializer_wait
from hangdoc.runtimes.ownerless import guess_holder, interrupted_in_library
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

ORDER = Order.LIBC

_WAIT, _LOCK_PI, _WAIT_BITSET, _LOCK_PI2 = 0, 6, 9, 13
_PRIVATE, _REALTIME = 0x80, 0x100
_WAITERS_BIT, _THREAD_ID_BITS = 1 << 31, (1 << 30) - 1
_MUTEX_OWNER, _MUTEX_USERS, _MUTEX_KIND = 8, 12, 16
_ROBUST_KIND = 0x10
_CONTENDED = 2
_WRITE_PHASE = 3  # a rwlock that is held for writing, and has waiters
_GUARD_BUSY_WITH_WAITERS = 0x10100

_C_LIBRARY = re.compile(r"(libc|libpthread|libstdc\+\+|libc\+\+)[.-]")
_INTERPRETER = re.compile(r"(lib)?python[\d.]")
_RWLOCK = re.compile(r"pthread_rwlock_")
_MUTEX = re.compile(r"pthread_mutex_")
_SIGNALLED = re.compile(r"pthread_(cond|barrier)_|sem_\w*wait|condition_variable|__atomic_wait")
_ONCE = re.compile(r"pthread_once|call_once|__gthread_once|__cxa_guard_acquire")
_LIBC_INTERNAL = re.compile(r"__lll_lock_wait_private")
_LOADER_ADVICE = (
    "The loader's lock is held while constructors, destructors and dl_iterate_phdr callbacks run. "
    "Do not wait for another thread there: move that work into a function called after dlopen."
)


def _mutex_owner(futex: Futex) -> int | None:
    command, words = futex.operation & 0x7F, futex.words
    robust = futex.expected & _WAITERS_BIT and words.get(_MUTEX_KIND, 0) & _ROBUST_KIND
    if command in (_LOCK_PI, _LOCK_PI2) or (command in (_WAIT, _WAIT_BITSET) and robust):
        return words.get(0, 0) & _THREAD_ID_BITS or None
    # A malloc arena also has 1 where a mutex has its owner, but no count of users.
    if futex.expected == words.get(0) == _CONTENDED and 0 < words.get(_MUTEX_USERS, 0) < 1 << 16:
        is_kind = words.get(_MUTEX_KIND, -1) & ~0x3F3 == 0
        return words.get(_MUTEX_OWNER) or None if is_kind else None
    return None


def _owned(actor: Actor, futex: Futex, resource: str, owner: int, scene: Scene) -> Wait:
    families = scene.tree(actor.family) if futex.shared_id else [actor.family]
    holder = next(filter(None, (family.thread_known_as(owner) for family in families)), None)
    in_loader = "/ld-" in (futex.module or "")
    wait = (
        Wait("the loader's lock", "runtime", advice=_LOADER_ADVICE)
        if in_loader
        else Wait(resource, "lock")
    )
    if holder:
        wait.holders = [Holder(holder)]
        if holder is actor and (handler := interrupted_in_library(actor)):
            wait.advice = handler.advice
    elif futex.shared_id:
        wait.cause = Cause(
            "abandoned-lock",
            f"{actor.label} waits for {wait.resource}{actor.where}, which processes share.\n"
            f"Its owner, thread {owner}, is no longer in this process tree.",
            "Make the mutex robust (pthread_mutexattr_setrobust) and handle EOWNERDEAD.",
        )
    else:
        # The thread that forked lives on in the child, under a new id, and may yet unlock it.
        wait.signallers = (
            [[actor.family.main]] if actor.process.forked and actor.family.main else []
        )
        wait.conceivable = [actor.family.threads]
        wait.cause = abandoned(actor, wait.resource, "likely" if actor.process.forked else "proven")
    return wait


def waits_directly(actor: Actor) -> bool:
    """Whether the user's own code made the wait, rather than a library that it called."""
    own = actor.user_frames[0].module if actor.user_frames else None
    return own is not None and all(
        f.module == own or _C_LIBRARY.match(f.module_name) for f in actor.library_top
    )


def signal_wait(actor: Actor, resource: str, scene: Scene) -> Wait:
    family, futex = actor.family, actor.thread.futex
    wait = Wait(resource, "condition", signallers=[family.threads], idle=not does_users_work(actor))
    if futex and futex.shared_id:
        wait.signallers, wait.inferred = [scene.everyone(family)], True
    elif waits_directly(actor):
        wait.signallers, wait.conceivable = [workers(family, scene)], [family.threads]
    return wait


def _in_unread_python_wait(actor: Actor) -> bool:
    """Python's locks are built on semaphores: taking one for a plain signal would be a guess."""
    caller = next((f for f in actor.frames if not _C_LIBRARY.match(f.module_name)), None)
    return caller is not None and (
        caller.language == "python" or bool(_INTERPRETER.match(caller.module_name))
    )


def _signalled(actor: Actor, futex: Futex, scene: Scene) -> Wait:
    call = actor.inside(_SIGNALLED)
    name = (call.function or "") if call else ""
    if "barrier" in name:
        return signal_wait(actor, f"the other parties of {futex.symbol or 'a barrier'}", scene)
    if name.startswith("sem_"):
        return signal_wait(actor, f"a post on {futex.symbol or 'a semaphore'}", scene)
    wait = signal_wait(
        actor,
        f"a signal on {futex.symbol or ('a condition variable' if call else 'a futex')}",
        scene,
    )
    wait.advice = (
        "Change the state and signal under the mutex, wait in a loop that tests the state, and "
        "broadcast when more than one thread may wait: a signal that comes first is lost."
    )
    return wait


def _join(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    """A joiner sleeps on the thread's id, which the kernel clears when the thread ends."""
    as_join_does = futex.operation & ~_REALTIME in (_WAIT, _WAIT_BITSET) and not futex.shared_id
    joined = actor.family.thread_known_as(futex.expected)
    if joined and as_join_does and futex.words.get(0) == futex.expected:
        return Wait(joined.label, "join", [Holder(joined)])
    return None


def _is_plain_wait(futex: Futex) -> bool:
    return futex.operation & ~_PRIVATE == _WAIT


def _is_signalled(actor: Actor) -> bool:
    """A condition wait that has been woken goes on to wait for its mutex."""
    return bool(actor.inside(_SIGNALLED)) and not actor.inside(_MUTEX)


def _stdio_lock(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    owner = actor.family.thread(futex.pthread_owner)
    if owner and _is_plain_wait(futex) and futex.expected == _CONTENDED:
        return Wait(futex.symbol or "a stdio stream's lock", "lock", [Holder(owner)])
    return None


def _mutex(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    is_timed = actor.thread.syscall is not None and actor.thread.syscall.timed
    inherits = futex.operation & 0x7F in (_LOCK_PI, _LOCK_PI2)
    as_mutex_does = _is_plain_wait(futex) or inherits or (is_timed and not _is_signalled(actor))
    if as_mutex_does and (owner := _mutex_owner(futex)):
        return _owned(actor, futex, futex.symbol or "a mutex", owner, scene)
    return None


def _looks_write_locked(futex: Futex) -> bool:
    """For a probe, which has no native frames: the state word has both of its writer bits set."""
    words = futex.words
    reader = words.get(-8, 0) & 3 == 3 and words.get(8) == 0 == words.get(12)
    writer = words.get(-12, 0) & 3 == 3 and words.get(4) == 0 == words.get(8)
    return (
        futex.operation & 0x7F == _WAIT_BITSET
        and futex.expected == _WRITE_PHASE
        and (reader or writer)
    )


def _rwlock(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    if not (
        actor.inside(_RWLOCK) or (actor.snapshot.depth == "probe" and _looks_write_locked(futex))
    ):
        return None
    resource = futex.symbol or "a read-write lock"
    # A waiting reader sleeps on the word before the one that a waiting writer sleeps on.
    writer = futex.words.get(12) or futex.words.get(16)
    if writer and futex.expected == _WRITE_PHASE:
        return _owned(actor, futex, resource, writer, scene)
    wait = guess_holder(actor, resource, scene)
    wait.advice = (
        "A read lock cannot be upgraded, and taking it twice blocks behind a waiting writer: "
        "release it before you take the lock again or wait for a thread that does."
    )
    return wait


def _once(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    # pthread_once jumps to an unnamed function, and sleeps while the flag's low bits are 1.
    in_progress = futex.operation == _PRIVATE and futex.expected & 3 == 1
    unnamed = in_progress and waits_directly(actor) and not _is_signalled(actor)
    if _is_plain_wait(futex) and (
        unnamed or actor.inside(_ONCE) or futex.expected == _GUARD_BUSY_WITH_WAITERS
    ):
        return initializer_wait(actor, futex)
    return None


def _ownerless_lock(actor: Actor, futex: Futex, scene: Scene) -> Wait | None:
    if actor.inside(_LIBC_INTERNAL):
        return guess_holder(actor, futex.symbol or "a lock inside libc", scene, in_libc=True)
    return guess_holder(actor, futex.symbol or "a mutex", scene) if actor.inside(_MUTEX) else None


def explain(actor: Actor, scene: Scene) -> Wait | None:
    futex = actor.thread.futex
    if actor.task or futex is None or actor.is_busy:
        return None
    for rule in (_join, _stdio_lock, _mutex, _rwlock, _once, _ownerless_lock):
        if wait := rule(actor, futex, scene):
            return wait
    return None if _in_unread_python_wait(actor) else _signalled(actor, futex, scene)
