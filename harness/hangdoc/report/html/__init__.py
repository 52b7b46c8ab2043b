"""A run as one HTML page that needs no network and no other file."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from hangdoc.gate import Comparison
from hangdoc.model import Run
from hangdoc.origin import is_user_code
from hangdoc.report import changes, text
from hangdoc.report.html.matrix import build_matrix
from hangdoc.report.html.sections import build_sections
from hangdoc.report.safe import printable, shorten

_LONGEST_TEXT = 40_000


def render_page(run: Run, comparison: Comparison | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=text.counted, shorten=shorten)
    tests: dict[str, Any] = {"user_code": is_user_code, "finding": text.is_finding}
    environment.tests.update(tests)
    sections = build_sections(run, comparison)
    style, script = _asset("page.css"), _asset("page.js")
    return environment.get_template("page.html").render(
        run=run,
        comparison=comparison,
        sections=sections,
        matrix=build_matrix(run, comparison, sections),
        unchecked=_unchecked(run, comparison),
        text=text,
        changes=changes,
        style=Markup(style),
        script=Markup(script),
        # A second line of defence: the browser runs this script and style alone, and loads nothing.
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
    )


def _unchecked(run: Run, comparison: Comparison | None) -> list[str]:
    if comparison:
        return [f"{c.key}: {c.sentence}" for c in comparison.changes if c.status == "not checked"]
    return [
        f"{text.title(r)}: {r.reason or 'skipped'}" for r in run.results if r.outcome == "skipped"
    ]


def _as_text(value: object) -> object:
    """Applied to every value that a template prints, before it is escaped."""
    if isinstance(value, Markup | int | float):
        return value
    return printable(shorten(str(value), _LONGEST_TEXT))


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
