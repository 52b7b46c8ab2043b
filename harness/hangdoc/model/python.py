"""Facts read from a CPython process. Objects are identified by address; no value is kept."""

from typing import Literal

from msgspec import Struct

from hangdoc.model.frame import Frame

Primitive = Literal[
    "lock",
    "rlock",
    "process-lock",  # any of multiprocessing's semaphores
    "import",
    "join",
    "child",
    "future",
    "pool-result",
    "condition",
    "event",
    "semaphore",
    "barrier",
    "queue-get",
    "queue-put",
    "queue-join",
    "task",
    "timer",
    "io",
    "lock-file",  # polled until it goes away
    "missing-file",  # polled until it appears
    "idle",  # a pool's thread with no work, or an event loop with nothing ready
]

# Values of Awaited.type that rules depend on.
EVENT_LOOP, QUEUE_READ_LOCK, SHUTDOWN = "event loop", "queue's read lock", "shutdown"


class Awaited(Struct, omit_defaults=True):
    """The object that a thread or task is blocked on."""

    primitive: Primitive
    type: str = ""
    objects: list[int] = []
    name: str | None = None  # as the user's code spells it; a module's name; a lock file's path
    owner: int | None = None  # the thread or child process that the object itself names
    owner_gone: bool = False  # it names a thread that the interpreter no longer has
    timeout_s: float | None = None  # a deadline that the system call does not show
    server: int | None = None  # the pool that owes the result; see Activity.serves
    fd: int | None = None  # a stream's descriptor; for an event loop, the one that wakes it
    exclusive: bool = True  # False for a semaphore that counts


class Hold(Struct, omit_defaults=True):
    """A lock that a thread or task has taken."""

    object: int
    site: Frame
    # "with": an active block. "acquire": a call earlier in the function's source.
    # "released": an active block whose source also releases the lock by hand.
    how: Literal["with", "acquire", "released"] = "with"
    name: str | None = None
    shared_id: str | None = None  # of a lock that processes share; see Futex


class Reach(Struct, omit_defaults=True):
    """Which awaited objects and descriptors some code can get to from its variables."""

    objects: list[int] = []
    fds: list[int] = []
    complete: bool = True  # False when the search hit its bound
    releases: bool = False  # it has code that releases a lock which it does not acquire


class Activity(Struct, omit_defaults=True):
    """What one Python thread or asyncio task waits for and holds."""

    name: str | None = None
    daemon: bool = False
    awaits: Awaited | None = None
    holds: list[Hold] = []
    imports: dict[str, Frame] = {}  # the modules that it is importing, and from where
    runs: list[int] = []  # the futures whose work it is doing
    serves: int | None = None  # the pool or event loop that it works for
    reach: Reach | None = None
    endless_retry: bool = False  # its wait is in a loop with no clock, counter or way out
    # For each of the user's functions that most samples share, innermost first: the share of
    # samples in which its variables had values not seen before.
    novelty: list[float] = []


class Task(Struct, omit_defaults=True):
    """A suspended asyncio task, or a generator that is suspended while it holds a lock."""

    address: int
    frames: list[Frame]
    activity: Activity
    generator: bool = False


class Backlog(Struct, omit_defaults=True):
    """Work that a pool or an event loop has accepted and not started."""

    server: int  # as in Activity.serves
    type: Literal["pool", "loop"]
    size: int
    reach: Reach


class Raised(Struct, omit_defaults=True):
    """An exception that is still in memory, such as one kept by a future nobody asked."""

    type: str
    message: str
    frames: list[Frame]


class Gil(Struct, omit_defaults=True):
    address: int
    size: int
    holder: int | None = None
    switches: int = 0  # during the snapshot
    holder_gone: bool = False  # it is locked, by no live thread


class Interpreter(Struct, omit_defaults=True):
    version: str
    stacks_from: str = ""  # py-spy, pystack or memory
    gil: Gil | None = None
    ever_threaded: bool = True
    tasks: list[Task] = []
    all_tasks_found: bool = False
    backlogs: list[Backlog] = []
    raised: list[Raised] = []
    shared_locks_held: list[str] = []  # by shared id
