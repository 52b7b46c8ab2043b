"""JSON documents with a `format` number: what saved runs and baselines have in common."""

import json
import math
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hangdoc.errors import HangdocError
from hangdoc.model import FORMAT

T = TypeVar("T")

MAX_NESTING = 64

# Fields whose values come from a fixed list of lower-case words.
_KEYWORD_FIELDS = frozenset({"kind", "kinds", "outcome", "variant", "confidence", "via"})
# Fields that map the watched program's own names to its own values.
_OPAQUE_FIELDS = frozenset({"snapshots", "details", "versions"})
_SURROGATE = re.compile("[\ud800-\udfff]")
_RAW_BYTES = re.compile("[\udc80-\udcff]+")
_ESCAPE = re.compile(rb'\\[\\"]')
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def encode(document: object) -> bytes:
    """Compact JSON. A byte that was not UTF-8 in a name or a path is saved as the text `\\xff`."""
    try:
        return msgspec.json.encode(document)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(document), ensure_ascii=False, separators=(",", ":"))
        text = _RAW_BYTES.sub(_as_utf8, text)
        return _SURROGATE.sub(lambda found: "\\" + escape_character(found[0]), text).encode()


def _as_utf8(raw: re.Match[str]) -> str:
    """In an ASCII locale Python hands over even a valid UTF-8 name as raw bytes."""
    return raw[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def escape_character(character: str) -> str:
    """A visible stand-in; for a surrogate that Python made of a raw byte, that byte's."""
    code = ord(character)
    if code < 0x100 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def decode(path: Path, text: str, schema: type[T], what: str, *, edited: bool = False) -> T:
    """Parse `text` as `what`. A document that people edit is also checked for repeated keys."""
    if not text or text.isspace():
        raise HangdocError(f"{path}: is empty, so it is not {what}")
    data = text.encode()
    if _nests_too_deep(data):
        raise HangdocError(f"{path}: nests deeper than the limit of {MAX_NESTING} levels")
    if not edited:
        try:
            document = msgspec.json.decode(data, type=schema)
            if getattr(document, "format", FORMAT) == FORMAT:
                return document
        except msgspec.DecodeError:
            pass  # The slower reader below forgives more, and says better what is wrong.
    plain = _parse(path, text)
    if "format" in getattr(schema, "__struct_fields__", ()):
        _check_format(path, plain, what)
    try:
        return msgspec.convert(_lower_keywords(plain), schema, str_keys=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise HangdocError(f"{path}: is not {what}: {str(error)[:300]}") from None


def _nests_too_deep(data: bytes) -> bool:
    """Measured before any parser recurses, and with no loop over the bytes in Python."""
    marks = _ESCAPE.sub(b"", data).translate(_ONE_BRACKET, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    if b"[" * (MAX_NESTING + 1) in brackets:
        return True
    for _ in range(MAX_NESTING):
        if not (brackets := brackets.replace(b"[]", b"")):  # takes off the innermost level
            break
    return b"[]" in brackets or brackets.count(b"[") > MAX_NESTING


def _parse(path: Path, text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if key in fields:
                raise ValueError(f"the key {key[:80]!r} stands twice in one object")
            fields[key] = value
        return fields

    def finite(spelling: str) -> float:
        if not math.isfinite(number := float(spelling)):
            raise ValueError(f"{spelling[:80]} is not a finite number")
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    try:
        parsed = json.loads(
            text, object_pairs_hook=without_repeats, parse_constant=finite, parse_float=finite
        )
    except json.JSONDecodeError as error:
        raise HangdocError(f"{path}: {_syntax_fault(text, error)}") from None
    except ValueError as error:
        raise HangdocError(f"{path}: is not valid JSON: {error}") from None
    return json.loads(encode(parsed)) if "\\ud" in text or "\\uD" in text else parsed


def _syntax_fault(text: str, error: json.JSONDecodeError) -> str:
    if text.startswith("<<<<<<<", error.pos):
        return f"line {error.lineno} begins a merge conflict"
    fault = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    if text.lstrip().startswith("{") and (
        not text[error.pos :].strip() or error.msg.startswith("Unterminated")
    ):
        return f"is truncated: {fault}"
    return f"is not valid JSON: {fault}"


def _check_format(path: Path, plain: Any, what: str) -> None:
    number = plain.get("format") if isinstance(plain, dict) else None
    if type(number) is not int or number < 1:
        raise HangdocError(f'{path}: is not {what}: it lacks a "format" number, such as {FORMAT}')
    refuse_newer(number, FORMAT, f"{path}: ")


def refuse_newer(number: int, newest: int, where: str) -> None:
    if number > newest:
        raise HangdocError(
            f"{where}has format {number}, which is newer than this hangdoc's format {newest}",
            "Upgrade hangdoc to read it.",
        )


def _lower_keywords(value: Any, field: str = "") -> Any:
    if field in _OPAQUE_FIELDS:
        return value
    if isinstance(value, dict):
        return {key: _lower_keywords(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower_keywords(item, field) for item in value]
    return value.strip().lower() if field in _KEYWORD_FIELDS and isinstance(value, str) else value
