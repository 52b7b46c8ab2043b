"""GitHub's workflow commands, which put a regression beside its line in a pull request."""

import os
from collections.abc import Iterator

from hangdoc.gate import Change, Comparison
from hangdoc.report.changes import NOTHING_CHECKED, evidence, headline
from hangdoc.report.safe import one_line, printable, shorten
from hangdoc.report.text import as_text

_MOST = 50  # GitHub shows no more than this for a job
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def annotations(comparison: Comparison, workspace: str) -> Iterator[str]:
    """One line each. Files are named relative to `workspace`, the repository's root."""
    if not comparison.checked:
        yield _command("error", NOTHING_CHECKED, {"title": "hangdoc"})
    shown = [change for change in comparison.changes if change.fails or change.status == "fixed"]
    for change in shown[:_MOST]:
        message = f"{headline(change)}\n{as_text(evidence(change))}".rstrip()
        properties = {"title": f"hangdoc: {change.key}"} | _place(change, workspace)
        yield _command("error" if change.fails else "notice", message, properties)


def _place(change: Change, workspace: str) -> dict[str, str]:
    diagnosis = change.result.diagnosis if change.result else None
    for frame in diagnosis.culprits if diagnosis else []:
        path = os.path.normpath(frame.file or "/").removeprefix(workspace.rstrip("/") + "/")
        if frame.line and not path.startswith(("/", "../", "<")):
            return {"file": path, "line": str(frame.line)}
    return {}


def _command(level: str, message: str, properties: dict[str, str]) -> str:
    fields = ",".join(
        f"{name}={shorten(one_line(value), 1000).translate(_PROPERTY_ESCAPES)}"
        for name, value in properties.items()
    )
    return f"::{level} {fields}::{printable(shorten(message, 4000)).translate(_MESSAGE_ESCAPES)}"
