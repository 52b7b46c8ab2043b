"""This machine's threads and processes, with the Python that runs hangdoc."""

import platform

from hangdoc.catalog.backend import Backend


def find() -> Backend:
    return Backend(f"Python {platform.python_version()}")
