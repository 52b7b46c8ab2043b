"""Collectors for one runtime each. They run last, and only in a full snapshot.

A module here may have `collect(capture: Capture, deadline: Deadline) -> None`. It returns at once
when its runtime is absent, and stores what it finds with `Snapshot.set_extra`. It has ten
seconds, or its module's `SECONDS`.

A module may also have `collect_after_failure(ending: Ending, deadline: Deadline) -> None`, for a
command that has failed or crashed: see `hangdoc.capture.aftermath`.
"""
