"""Finds the modules of a package, so that adding one needs no entry in a list."""

import importlib
import pkgutil
from types import ModuleType


def modules_of(package: str) -> list[ModuleType]:
    """Import and return every module directly inside `package`, by name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [importlib.import_module(f"{package}.{name}") for name in sorted(m.name for m in found)]
