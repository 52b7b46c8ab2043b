"""What `hangdoc run` needs: compilers, a cache, and each back end."""

import os
from collections.abc import Iterator

from hangdoc.catalog.backend import Missing, backend_modules, need_compiler, probe
from hangdoc.doctor import Finding
from hangdoc.store import user_cache


def check() -> Iterator[Finding]:
    cache = user_cache()
    nearest = next(filter(os.path.exists, (cache, *cache.parents)))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield Finding("ok", "cache", str(cache))
    else:
        yield Finding("missing", "cache", f"{cache} cannot be written", "export XDG_CACHE_HOME=DIR")
    for subject, variable in (("C compiler", "CC"), ("C++ compiler", "CXX")):
        try:
            yield Finding("ok", subject, " ".join(need_compiler(variable)))
        except Missing as missing:
            yield Finding("missing", subject, missing.cause, missing.next_step)
    for name in backend_modules():
        found = probe(name)
        if isinstance(found, Missing):
            yield Finding("missing", f"back end {name}", found.cause, found.next_step)
        else:
            yield Finding("ok", f"back end {name}", found.detail)
