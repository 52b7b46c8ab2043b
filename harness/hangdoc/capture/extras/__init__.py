"""Collectors for one runtime each. They run last, and only in a full snapshot.

Each module here has `collect(capture: Capture, deadline: Deadline) -> None`. It returns at once
when its runtime is absent, and stores what it finds with `Snapshot.set_extra`.
"""
