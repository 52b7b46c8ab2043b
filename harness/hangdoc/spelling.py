"""Refuses a name that is not in a list, and suggests the nearest that is."""

import difflib
from collections.abc import Collection

from hangdoc.errors import HangdocError


def check_known(name: str, known: Collection[str], what: str, where: str = "") -> None:
    if name in known:
        return
    nearest = difflib.get_close_matches(name[:100].lower(), known, 1)
    raise HangdocError(
        f"{where}there is no {what} {name[:100]!r}",
        f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(sorted(known))}.",
    )
