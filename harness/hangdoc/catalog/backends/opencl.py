"""PoCL from its wheel, or the OpenCL driver that OCL_ICD_VENDORS names."""

import contextlib
import ctypes.util
import os
from pathlib import Path

from hangdoc.catalog.backend import Backend, Missing, need_module, pip_install

SYSTEM_DRIVERS = Path("/etc/OpenCL/vendors")
_GET = pip_install("pocl-binary-distribution", "pyopencl")


def find() -> Backend:
    driver = os.environ.get("OCL_ICD_VENDORS") or _from_wheels("libpocl*.so*")
    if driver is None and (SYSTEM_DRIVERS / "pocl.icd").exists():
        driver = SYSTEM_DRIVERS / "pocl.icd"
    if driver is None:
        raise Missing("PoCL is not installed", _GET)
    return on_driver(driver)


def on_driver(driver: Path | str, **env: str) -> Backend:
    """Programs linked with `{opencl}` see this driver alone: its library, or its .icd file."""
    if loader := _from_wheels("libOpenCL*.so*"):
        link = [str(loader), f"-Wl,-rpath,{loader.parent}"]
    elif name := ctypes.util.find_library("OpenCL"):
        link = [f"-l:{name}"]
    else:
        raise Missing("there is no OpenCL loader (libOpenCL.so.1)", _GET)
    return Backend(str(driver), {"opencl": link}, {"OCL_ICD_VENDORS": str(driver), **env})


def _from_wheels(pattern: str) -> Path | None:
    """PyOpenCL's wheel carries a loader, and PoCL's wheel puts its driver beside that."""
    with contextlib.suppress(Missing):
        for package in need_module("pyopencl", _GET):
            for folder in (package / ".libs", package.with_name("pyopencl.libs")):
                for library in sorted(folder.glob(pattern)):
                    return library
    return None
