"""Turns a snapshot's facts into waits. Everything here is a pure function of the snapshot.

A runtime is a module in this package, or one named by a `hangdoc.runtimes` entry point, with:

    ORDER: int
        Lower is asked first, and the first answer for an actor stands. See `Order`.
    explain(actor: Actor, scene: Scene) -> Wait | None
        What the actor waits for, or None if this runtime cannot tell.
    hidden_cause(scene: Scene) -> Cause | None
        An error that explains why nobody came, or why the program ended. It is asked when the
        waits alone show no cause.
    prepare(scene: Scene) -> None
        Runs before any `explain`, for instance to relabel actors.
    amend(diagnosis: Diagnosis, scene: Scene) -> None
        Adds notes or details to the finished diagnosis.

Any function may be left out. Modules without ORDER are shared helpers.
"""
