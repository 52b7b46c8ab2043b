"""Keeps the watched program's names and output as text, wherever they are shown."""

import re

from hangdoc.store.documents import escape_character

# Controls, raw bytes, what XML forbids, and the marks that reorder or break a line.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def printable(text: str) -> str:
    """`text` with each character that a terminal or XML would not show spelled out: `\\x1b`."""
    return _UNSAFE.sub(lambda found: escape_character(found[0]), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def last_lines(output: str, count: int) -> list[str]:
    """The end of a program's output, without its colours."""
    lines = _COLOUR.sub("", output).replace("\r\n", "\n").rstrip().split("\n")[-count:]
    return [printable(shorten(line, 1000)) for line in lines] if any(lines) else []
