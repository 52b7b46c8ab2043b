"""Facts that can still be had once a command has failed or crashed."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from hangdoc.capture.deadline import Guard
from hangdoc.discovery import modules_of
from hangdoc.model import Snapshot

_SECONDS = 60.0


@dataclass(frozen=True)
class Ending:
    """What an extras module's `collect_after_failure(ending, deadline)` is given."""

    snapshot: Snapshot  # with the end of the command's output
    env: Mapping[str, str]
    cwd: str


def collect_aftermath(
    snapshot: Snapshot,
    argv: Sequence[str],
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
) -> None:
    through_env = argv[1:] if os.path.basename(argv[0]) == "env" else ()
    settings = dict(word.split("=", 1) for word in takewhile(lambda w: "=" in w, through_env))
    ending = Ending(
        snapshot, {**(os.environ if env is None else env), **settings}, os.fspath(cwd or ".")
    )
    guard = Guard(_SECONDS, snapshot.problems)
    for module in modules_of("hangdoc.capture.extras"):
        if collect := getattr(module, "collect_after_failure", None):
            guard.run(module.__name__.rpartition(".")[2], partial(collect, ending))
