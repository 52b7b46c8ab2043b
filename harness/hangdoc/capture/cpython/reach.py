"""Works out which objects some code could still touch.

A live thread does not end a wait unless it can get to the object waited on. The search starts
from the code's variables. In the user's modules and classes it follows only names that the code
mentions; inside a library's objects it follows everything.
"""

from collections.abc import Collection, Iterable

from hangdoc.capture.cpython import layout as at
from hangdoc.capture.cpython.code import Code
from hangdoc.capture.cpython.frames import GENERATOR_TYPES, FrameReader, PyFrame
from hangdoc.capture.cpython.holds import LOCK
from hangdoc.capture.cpython.objects import MAX_ITEMS
from hangdoc.model import Frame
from hangdoc.model.python import Reach
from hangdoc.origin import is_user_code

_MAX_OBJECTS = 20_000
_LEAVES = {"", "str", "bytes", "int", "float", "bool", "NoneType", "code", "frame", "bytearray"}
_CONTAINERS = ("tuple", "list", "set", "frozenset", "collections.deque", "_queue.SimpleQueue")
_LOOKS_UP_BY_NAME = {"getattr", "globals", "vars", "eval", "exec", "__dict__"}
_HAS_A_DESCRIPTOR = ("_io.FileIO", "_socket.socket")
# Through these, everything on an event loop would seem to reach everything else.
_BOUNDARIES = ("_asyncio.Task", "AbstractEventLoop")


def _is_users(code: Code) -> bool:
    return is_user_code(Frame(None, code.file, None, "python"))


class _Search:
    def __init__(self, frames: FrameReader) -> None:
        self._frames, self._heap = frames, frames.heap
        self.seen: set[int] = set()
        self.fds: set[int] = set()
        self.releases = False
        self.complete = True
        self._queue: list[int] = []
        self._mentioned = {"__call__", "__enter__", "__exit__", "__iter__", "__next__"}
        self._behind_a_name: dict[str, list[int]] = {}
        self._codes: set[int] = set()
        self._classes: dict[int, bool] = {}

    def add(self, objects: Iterable[int]) -> None:
        for address in objects:
            if address not in self.seen:
                self.seen.add(address)
                self._queue.append(address)

    def _add_named(self, values: Iterable[int]) -> None:
        for value in values:
            if (number := self._heap.integer(value)) is not None:  # it may be a descriptor
                self.fds.add(number)
            self.add([value])

    def _add_namespace(self, namespace: dict[str, int]) -> None:
        for name, value in namespace.items():
            if name in self._mentioned:
                self._add_named([value])
            else:
                self._behind_a_name.setdefault(name, []).append(value)

    def _add_code(self, code: Code, globals_: dict[str, int]) -> None:
        if code.address in self._codes:
            return
        self._codes.add(code.address)
        self.complete &= _LOOKS_UP_BY_NAME.isdisjoint(code.names)
        # Code that pairs the two gives back only what it took itself.
        self.releases |= "release" in code.names and "acquire" not in code.names
        self._add_named(globals_[name] for name in code.names if name in globals_)
        for name in code.names:
            self._mentioned.add(name)
            self._add_named(self._behind_a_name.pop(name, ()))
        for nested in code.nested:
            self._add_code(self._frames.code(nested), globals_)

    def add_frame(self, frame: PyFrame) -> None:
        if frame.is_users:
            self._add_named(frame.locals.values())
            self._add_code(frame.code, frame.globals)
        else:
            self.add(frame.locals.values())

    def _add_class(self, address: int) -> bool:
        """Whether the user wrote it."""
        if address not in self._classes:
            heap = self._heap
            namespace = heap.class_namespace(address)
            self._classes[address] = any(
                _is_users(self._frames.code(heap.field(value, at.FUNCTION_CODE)))
                for value in namespace.values()
                if heap.type_name(value) == "function"
            )
            self._add_namespace(namespace)
        return self._classes[address]

    def _add_methods(self, address: int) -> None:
        """For a class of the user's that a library may call into by any name."""
        if self._add_class(address):
            self.add(self._heap.class_namespace(address).values())

    def expand(self, address: int) -> None:
        heap = self._heap
        own = heap.type_of(address)
        if own.name in _LEAVES:
            return
        if own.name == "function":
            code = self._frames.code(heap.field(address, at.FUNCTION_CODE))
            self.add(heap.field(address, offset) for offset in at.FUNCTION_CAPTURES)
            if _is_users(code):
                self._add_code(code, heap.mapping(heap.field(address, at.FUNCTION_GLOBALS)))
        elif own.name == "builtin_function_or_method":
            owner = heap.field(address, at.METHOD_SELF)
            if heap.type_name(owner) != "module":
                self.releases |= heap.is_a(owner, LOCK) and heap.method_name(address) == "release"
                self.add([owner])
        elif own.name == "module":
            self._add_namespace(heap.attributes(address))
        elif own.is_metatype:
            self._add_methods(address)
        elif own.name in GENERATOR_TYPES:
            if frame := self._frames.suspended(address, or_new=True):
                self.add_frame(frame)
                self.add([frame.awaited()])
        else:
            self._expand_instance(address)

    def _expand_instance(self, address: int) -> None:
        heap = self._heap
        contents = [item for pair in heap.pairs(address) for item in pair] or heap.items(address)
        self.complete &= len(contents) < MAX_ITEMS
        self.add(contents)
        if heap.is_a(address, *_HAS_A_DESCRIPTOR):
            self.fds.add(heap.field(address, at.BODY) & 0xFFFFFFFF)
        attributes = heap.attributes(address)
        users = [self._add_class(base.address) for base in heap.lineage(address)[:-1]]
        if users and all(users):
            self._add_namespace(attributes)
            return
        for base in heap.lineage(address):
            self._add_methods(base.address)
        # A Condition keeps its lock's bound methods, which is no sign that anyone will call them.
        self.add(value for name, value in attributes.items() if name != "release")
        self._add_named([attributes["_handle"]] if "_handle" in attributes else [])
        if not heap.is_a(address, "dict", *_CONTAINERS):
            self.add(heap.fields(address))

    def run(self, into_loops: bool) -> None:
        while self._queue:
            if len(self.seen) > _MAX_OBJECTS:
                self.complete = False
                return
            address = self._queue.pop()
            if into_loops or not self._heap.is_a(address, *_BOUNDARIES):
                self.expand(address)


def reach_of(
    frames: FrameReader,
    stack: list[PyFrame],
    roots: Iterable[int],
    wanted: Collection[int],
    open_fds: set[int],
    into_loops: bool = False,
) -> Reach:
    """Which of `wanted` can be got to from the frames' variables and from inside `roots`."""
    search = _Search(frames)
    for frame in stack:
        search.add_frame(frame)
    for root in roots:
        search.expand(root)
    search.run(into_loops)
    found = sorted(search.seen.intersection(wanted))
    return Reach(found, sorted(search.fds & open_fds), search.complete, search.releases)
