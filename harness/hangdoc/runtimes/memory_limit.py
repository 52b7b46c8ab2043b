"""A run that outgrew its limit on memory: who has the memory, and what it was doing."""

from hangdoc.runtimes import activity
from hangdoc.runtimes.compilers.compile import find_compile
from hangdoc.runtimes.compilers.verdict import compile_cause
from hangdoc.runtimes.footprint import describe_memory, size
from hangdoc.runtimes.scene import Actor, Family, Scene
from hangdoc.runtimes.wait import Cause, Order, Wait

# Before all others: the watchdog may have stopped the tree to keep it from growing on.
ORDER = Order.STOPPED - 1

_ONE_ADVICE = (
    "Look for a list, cache or queue that only grows, or a size that is computed wrongly. If it "
    "does need that much, raise --max-memory."
)
_MANY_ADVICE = "Run fewer at a time (a lower -j, MAX_JOBS or worker count), or raise --max-memory."


def _grower(tree: list[Family]) -> Actor | None:
    """The most active thread of the largest process."""
    largest = max(tree, key=lambda family: family.process.rss_bytes)
    return max(largest.threads, key=lambda a: (a.is_busy, a.thread.cpu_s), default=None)


def _cause(actor: Actor, scene: Scene) -> Cause:
    sizes = [family.process.rss_bytes for family in scene.tree(actor.family)]
    label, own = actor.family.label, actor.process.rss_bytes
    details = {"memory": describe_memory(actor)}
    if own * 2 < sum(sizes):
        summary = (
            f"Together, {len(sizes)} processes outgrew the limit on memory. The largest, {label}, "
            f"holds only {size(own)}."
        )
        return Cause("slow", summary, _MANY_ADVICE, identity="memory", details=details)
    outgrew = f"The run outgrew its limit on memory: {label} holds {size(own)}."
    if found := find_compile(actor, scene):
        cause = compile_cause(found)
    elif (spin := activity.explain(actor, scene)) and spin.cause and actor.is_busy:
        cause = spin.cause
        cause.advice, cause.details = _ONE_ADVICE, details
    else:
        doing = f"{actor.label} was last seen{actor.where}." if actor.site else ""
        cause = Cause("slow", doing, _ONE_ADVICE, details=details)
    cause.summary = f"{outgrew}\n{cause.summary}".strip()
    return cause


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if actor.snapshot.trigger != "memory":
        return None
    tree = scene.tree(actor.family)
    if actor is scene.once(("grower", actor.family.snapshot_index), lambda: _grower(tree)):
        return Wait("more memory", "time", polls=True, inferred=True, cause=_cause(actor, scene))
    # Whatever else runs, or was frozen as it ran, is not why the run was ended.
    if actor.task is None and (actor.is_busy or actor.thread.state == "T"):
        return Wait("its turn", "time", polls=True, inferred=True, timeout_s=0.0)
    return None
