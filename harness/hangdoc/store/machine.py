"""The versions that a reader of a report would otherwise have to ask for."""

import contextlib
import os
import re
import sys

from hangdoc import __version__
from hangdoc.model import Machine

_DISTRIBUTION = re.compile(
    r"(py_spy|pystack|cuda_bindings|pocl_binary_distribution|pyopencl|torch|dpctl|mpi4py)"
    r"-([^-]+)\.dist-info"
)
_VERSION_FILES = {
    "system": ("/etc/os-release", r'(?m)^PRETTY_NAME="?([^"\n]+)'),
    "nvidia driver": ("/proc/driver/nvidia/version", r"\s(\d{3,}\.[\d.]+)\s"),
}


def this_machine() -> Machine:
    system = os.uname()
    versions = {
        "hangdoc": __version__,
        "python": sys.version.split()[0],
        "kernel": f"{system.release} {system.machine}",
    }
    with contextlib.suppress(OSError, ValueError):
        versions["libc"] = os.confstr("CS_GNU_LIBC_VERSION") or "unknown"
    for name, (path, pattern) in _VERSION_FILES.items():
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            if found := re.search(pattern, file.read()):
                versions[name] = found[1]
    return Machine(system.nodename, versions | _installed_packages())


def _installed_packages() -> dict[str, str]:
    """Read from folder names, since importing importlib.metadata takes as long as a snapshot."""
    packages: dict[str, str] = {}
    for folder in filter(None, sys.path):
        with contextlib.suppress(OSError):
            for found in filter(None, map(_DISTRIBUTION.fullmatch, os.listdir(folder))):
                packages.setdefault(found[1].replace("_", "-"), found[2])
    return dict(sorted(packages.items()))
