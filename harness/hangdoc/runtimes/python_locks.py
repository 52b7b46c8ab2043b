"""Python's locks: threading's, multiprocessing's, asyncio's and the import system's."""

from hangdoc.model import Frame
from hangdoc.model.python import QUEUE_READ_LOCK, Awaited, Hold
from hangdoc.origin import is_user_code, user_frames
from hangdoc.runtimes.abandonment import abandoned
from hangdoc.runtimes.bystanders import is_pool_worker, known_to_reach, may_reach, unknown_reach
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import Cause, Holder, Order, Wait

ORDER = Order.LANGUAGE

Claim = tuple[Actor, Hold]


def _claims(family: Family, scene: Scene) -> dict[int | str, list[Claim]]:
    """Who appears to hold each lock, by its address and by its shared id."""

    def index() -> dict[int | str, list[Claim]]:
        claims: dict[int | str, list[Claim]] = {}
        for actor in (*family.threads, *family.tasks):
            for hold in actor.activity.holds if actor.activity else ():
                claims.setdefault(hold.shared_id or hold.object, []).append((actor, hold))
        return claims

    return scene.once(("claims", family), index)


def _claims_on(awaited: Awaited, actor: Actor, scene: Scene) -> list[Claim]:
    claims = _claims(actor.family, scene)
    return [claim for address in awaited.objects for claim in claims.get(address, ())]


def _name(awaited: Awaited, claims: list[Claim]) -> str:
    names = (awaited.name, *(hold.name for _, hold in claims))
    return next((name for name in names if name), f"a {awaited.type}")


def _users_line(actor: Actor, hold: Hold) -> Frame:
    """Where a library took the lock: the user's line that called it."""
    names = [(frame.function, frame.file) for frame in actor.frames]
    if is_user_code(hold.site) or (hold.site.function, hold.site.file) not in names:
        return hold.site
    callers = user_frames(actor.frames[names.index((hold.site.function, hold.site.file)) :])
    return callers[0] if callers else hold.site


def _holders(claims: list[Claim]) -> list[Holder]:
    return list(
        {
            actor: Holder(actor, _users_line(actor, hold)) for actor, hold in reversed(claims)
        }.values()
    )


def _by_generator(actor: Actor, awaited: Awaited, scene: Scene) -> Wait | None:
    for task in actor.process.python.tasks if actor.process.python else ():
        for hold in task.activity.holds if task.generator else ():
            if hold.object in awaited.objects:
                drivers = known_to_reach([task.address], actor.family, scene) or [actor]
                return Wait(
                    _name(awaited, [(actor, hold)]),
                    "lock",
                    [Holder(driver, hold.site) for driver in drivers],
                    any_holder=True,
                    inferred=True,
                    advice=f"Do not yield while holding the lock ({hold.site}): copy what the "
                    "generator needs under the lock, and yield after releasing it.",
                )
    return None


def _unclaimed(actor: Actor, awaited: Awaited, scene: Scene) -> Wait:
    name, python = _name(awaited, []), actor.process.python
    if wait := _by_generator(actor, awaited, scene):
        return wait
    if python and not python.ever_threaded and not actor.process.forked and actor.task is None:
        advice = f"An earlier acquire() of {name} was never released: take it with `with`."
        return Wait(name, "lock", [Holder(actor)], inferred=True, advice=advice)
    signallers = may_reach(awaited.objects, actor.family, scene)
    return Wait(name, "lock", signallers=signallers, inferred=True, cause=abandoned(actor, name))


def _plain_lock(actor: Actor, awaited: Awaited, scene: Scene) -> Wait:
    claims = _claims_on(awaited, actor, scene)
    # A live `with` block outranks what the source suggests.
    certain = [claim for claim in claims if claim[1].how == "with"]
    claims = certain or [claim for claim in claims if claim[1].how == "acquire"]
    if not claims:
        return _unclaimed(actor, awaited, scene)
    holders = _holders(claims)
    # Any thread may release a plain Lock, so one with code that does so can undo a cycle.
    releasers = [
        other
        for other in known_to_reach(awaited.objects, actor.family, scene)
        if other.activity and other.activity.reach and other.activity.reach.releases
    ]
    unknown = scene.once(
        ("unknown python", actor.family),
        lambda: [other for other in unknown_reach(actor.family, scene) if other.activity],
    )
    return Wait(
        _name(awaited, claims),
        "lock",
        holders,
        any_holder=True,
        signallers=[releasers],
        conceivable=[unknown],
        inferred=len(holders) > 1 or not certain,
    )


def _semaphore(actor: Actor, awaited: Awaited, scene: Scene) -> Wait | None:
    """One used as a lock, with `with`. Any other is a plain signal."""
    claims = _claims_on(awaited, actor, scene)
    if not any(hold.how == "with" for _, hold in claims):
        return None
    wait = _plain_lock(actor, awaited, scene)
    wait.inferred = True
    return wait


def _owned_lock(actor: Actor, awaited: Awaited, scene: Scene) -> Wait | None:
    claims = _claims_on(awaited, actor, scene)
    name = _name(awaited, claims)
    if owner := actor.family.thread(awaited.owner):
        return Wait(name, "lock", _holders([c for c in claims if c[0] is owner]) or [Holder(owner)])
    if awaited.owner_gone:
        return Wait(name, "lock", cause=abandoned(actor, name))
    return None


def _import_lock(actor: Actor, awaited: Awaited) -> Wait:
    name = f"the import lock of {awaited.name}"
    owner = actor.family.thread(awaited.owner)
    if owner is None:
        cause = abandoned(actor, name) if awaited.owner_gone else None
        return Wait(
            name,
            "lock",
            signallers=[] if cause else [actor.family.threads],
            cause=cause,
            inferred=True,
        )
    site = owner.activity.imports.get(awaited.name or "") if owner.activity else None
    advice = (
        f"Do not wait for other threads while {awaited.name} is being imported: move that work "
        "into a function that is called after the import."
    )
    return Wait(name, "lock", [Holder(owner, site)], advice=advice)


def _process_lock(actor: Actor, awaited: Awaited, scene: Scene) -> Wait:
    shared_id = actor.thread.futex.shared_id if actor.thread.futex else None
    tree, everyone = scene.tree(actor.family), [scene.everyone(actor.family)]
    claims = [claim for other in tree for claim in _claims(other, scene).get(shared_id or "", ())]
    name = _name(awaited, claims)
    holders = _holders(claims) or [
        Holder(other.main)
        for other in tree
        if other.main
        and other.process.python
        and shared_id in other.process.python.shared_locks_held
    ]
    if not awaited.exclusive:
        return Wait(name, "condition", signallers=everyone)
    if holders and awaited.type == QUEUE_READ_LOCK:
        # Its holder waits for an item, and so, in effect, does this one.
        return Wait(name, "condition", holders, inferred=True, idle=is_pool_worker(actor))
    if holders:
        is_read = len(claims) == 1 and claims[0][1].how == "with"
        # Another process may release it too, and we cannot see what their code would do.
        return Wait(
            name, "lock", holders, any_holder=True, conceivable=everyone, inferred=not is_read
        )
    cause = Cause(
        "abandoned-lock",
        f"{actor.label} waits for {name}{actor.where}.\n"
        "No live process holds it: its holder was killed, or exited without releasing it.",
        "Do not kill or terminate() a process that shares a lock or a queue; ask it to stop. "
        "If one can die, give each process its own pipe, or acquire with a timeout.",
    )
    unread = [
        a
        for other in tree
        if other.process.python is None and other.process.forked
        for a in other.threads
    ]
    return Wait(name, "lock", signallers=[unread], inferred=True, cause=cause)


def explain(actor: Actor, scene: Scene) -> Wait | None:
    awaited = actor.awaits
    if awaited is None:
        return None
    match awaited.primitive:
        case "lock":
            return _plain_lock(actor, awaited, scene)
        case "semaphore":
            return _semaphore(actor, awaited, scene)
        case "rlock":
            return _owned_lock(actor, awaited, scene)
        case "import":
            return _import_lock(actor, awaited)
        case "process-lock":
            return _process_lock(actor, awaited, scene)
    return None
