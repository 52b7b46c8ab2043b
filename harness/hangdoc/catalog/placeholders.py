"""`{name}` in the words of a case.toml. Other braces, as in `${HOME}` or `{}`, are plain text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from hangdoc.errors import HangdocError
from hangdoc.spelling import check_known

_PLACEHOLDER = re.compile(r"(?<!\$)\{(?:([a-z_]+)|(\{+[a-z_]+\}+))\}")


def names_in(words: Iterable[str]) -> set[str]:
    return {found[1] for word in words for found in _PLACEHOLDER.finditer(word) if found[1]}


def escape(word: str) -> str:
    """The text that `fill` turns back into `word`."""
    return _PLACEHOLDER.sub(r"{\g<0>}", word)


def fill(words: Iterable[str], values: Mapping[str, Sequence[str]], where: str) -> list[str]:
    """A placeholder that is a whole word may become several; inside a word they are joined."""

    def value_of(found: re.Match[str]) -> Sequence[str]:
        if not found[1]:
            return [found[2]]
        try:
            check_known(found[1], values, "placeholder", where)
        except HangdocError as error:
            raise HangdocError(
                error.cause, f"{error.next_step} For the plain text, write {{{found[0]}}}."
            ) from None
        return values[found[1]]

    filled: list[str] = []
    for word in words:
        if whole := _PLACEHOLDER.fullmatch(word):
            filled += value_of(whole)
        else:
            filled.append(_PLACEHOLDER.sub(lambda found: " ".join(value_of(found)), word))
    return filled
