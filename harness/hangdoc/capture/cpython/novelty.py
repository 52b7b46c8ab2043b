"""Tells whether a running frame's variables keep taking new values. The values are not kept."""

from collections.abc import Hashable

from hangdoc.capture.cpython.frames import PyFrame
from hangdoc.capture.cpython.layout import BODY
from hangdoc.capture.cpython.objects import Heap

_SIZED = ("str", "bytes", "bytearray", "list", "dict", "set", "tuple", "collections.deque")
_FRAMES_COMPARED = 4

# The user's frames, outermost first: each one's code, and a hash of its variables.
Fingerprint = list[tuple[int, int]]


def _digest(heap: Heap, value: int, depth: int) -> Hashable:
    if (number := heap.number(value)) is not None:
        return repr(number)
    if heap.is_a(value, *_SIZED):
        return heap.field(value, BODY), heap.string(value)
    if depth and heap.type_name(value) not in ("module", "function", "type"):
        return tuple(_digest(heap, item, depth - 1) for item in heap.attributes(value).values())
    return None


def fingerprint(stack: list[PyFrame]) -> Fingerprint:
    users = [frame for frame in stack if frame.is_users][:_FRAMES_COMPARED]
    return [
        (f.code.address, hash(tuple(_digest(f.heap, v, 1) for v in f.variables.values())))
        for f in reversed(users)
    ]


def novelty(samples: list[Fingerprint]) -> list[float]:
    """For each function seen in most samples, innermost first: the share of new states."""
    states: dict[int, list[int]] = {}
    for sample in samples:
        for code, state in dict(sample).items():
            states.setdefault(code, []).append(state)
    return [
        round((len(set(seen)) - 1) / (len(seen) - 1), 2)
        for seen in reversed(states.values())
        if len(seen) > max(1, len(samples) // 2)
    ]
