"""Compilers that keep a core busy."""

import re

from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Cause, Order, Wait

ORDER = Order.LIBRARY

_PROGRAMS = re.compile(r"(cc1|cc1plus|f951|lto1|clang(\+\+)?(-\d+)?|cicc|ptxas|cudafe\+\+|rustc)$")
_LIBRARIES = re.compile(r"lib(nvrtc|llvmlite|nvidia-ptxjitcompiler)")


def explain(actor: Actor, scene: Scene) -> Wait | None:
    if not actor.is_busy:
        return None
    library = next(filter(None, (_LIBRARIES.match(f.module_name) for f in actor.library_top)), None)
    if not library and not _PROGRAMS.match(actor.process.name):
        return None
    name = library[1] if library else actor.process.name
    cause = Cause(
        "compiler-hang",
        f"{name} is still compiling{actor.where}, after {actor.thread.cpu_s:.1f} s of CPU.",
        "Shrink the input to find the construct that it is stuck on.",
        identity=name,
        notes=["A slow compile that would end looks the same as an endless one."],
    )
    return Wait("the compiler", "time", polls=True, inferred=True, cause=cause)
