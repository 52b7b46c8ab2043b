"""Builds that use no CPU. The kernel's rules give the kind; this adds what a build means by it."""

from hangdoc.runtimes import kernel
from hangdoc.runtimes.compilers.compile import build_facts
from hangdoc.runtimes.compilers.invocation import invocation_of
from hangdoc.runtimes.compilers.tools import program_tool
from hangdoc.runtimes.compilers.verdict import command_details
from hangdoc.runtimes.descriptors import open_file
from hangdoc.runtimes.scene import Actor, Scene
from hangdoc.runtimes.wait import Wait

_TOKEN = "a token from the jobserver"
_TOKEN_ADVICE = (
    "The jobserver has no token left. A job already owns one, so it must not wait for another "
    "before it starts, and one that is killed never returns those that it took. Raise -j, or run "
    "this step with MAKEFLAGS unset."
)
_INPUT_ADVICE = (
    "The compiler reads its source from standard input: look for a lone `-` or an empty variable "
    "in the command. If that is meant, close the input once it is written, or add </dev/null."
)


def _token_wait(actor: Actor, scene: Scene) -> Wait | None:
    if wait := kernel.explain(actor, scene):
        if wait.cause:
            wait.cause.summary = wait.cause.summary.replace(wait.resource, _TOKEN)
            wait.cause.advice = _TOKEN_ADVICE
        wait.resource, wait.advice, wait.inferred = _TOKEN, _TOKEN_ADVICE, True
    return wait


def _input_wait(actor: Actor, scene: Scene) -> Wait | None:
    wait = kernel.explain(actor, scene)
    invocation = invocation_of(actor.family, scene)
    if wait and wait.via == "ipc":
        wait.details = command_details(invocation)
        if {"-", "/dev/stdin"} & set(invocation.driver.argv):
            wait.advice = _INPUT_ADVICE
            if wait.cause:
                wait.cause.advice = _INPUT_ADVICE
    return wait


def blocked_wait(actor: Actor, scene: Scene) -> Wait | None:
    call = actor.thread.syscall
    if actor.task or call is None or not (call.reads or call.path):
        return None
    # make sleeps on its jobserver and on SIGCHLD at once: any job that ends frees it.
    if actor.process.name in ("make", "gmake") and call.name.startswith("pselect"):
        return kernel.wait_for_children(actor, None, scene, inferred=True)
    if jobservers := build_facts(actor.snapshot, scene).jobservers:
        files = (open_file(actor.family, fd, scene) for fd in call.reads)
        if any(file and file.id in jobservers for file in files):
            return _token_wait(actor, scene)
    return _input_wait(actor, scene) if program_tool(actor.process) else None
