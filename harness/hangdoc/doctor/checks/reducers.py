"""Whether `hangdoc reduce` has a reducer to drive."""

from collections.abc import Iterator

from hangdoc.catalog.backend import Missing
from hangdoc.doctor import Finding
from hangdoc.reduce.reducers import find_reducer


def check() -> Iterator[Finding]:
    try:
        yield Finding("ok", "reducer", find_reducer().path)
    except Missing as missing:
        yield Finding("missing", "reducer", missing.cause, missing.next_step)
