"""What is run on every platform, and the compilers that build it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from hangdoc.catalog.find import select_cases
from hangs import load_programs

ROOT = Path(__file__).resolve().parents[1]
LOADER = "ld-linux-x86-64.so.2"
HOST_CASES = {
    case.name: case for case in select_cases(ROOT / "reproducers").cases if "host" in case.recipes
}
SURVIVORS = load_programs(ROOT / "tests/platforms/survivors.toml")

too_slow_for_ci = pytest.mark.skipif("WHOLE_CATALOG" not in os.environ, reason="slow")


def glibc_folder(version):
    if version == "newest":
        loader = shutil.which("ld-newest-glibc") or pytest.skip("needs tools/runtimes/glibc.sh")
        return Path(loader).resolve().parent
    folder = ROOT / f".runtimes/glibc{version}/x86_64-conda-linux-gnu/sysroot/lib64"
    return folder if folder.exists() else pytest.skip("needs tools/runtimes/glibc.sh")


def compiler_for(version):
    """The command that builds a C program for musl, or for a version of glibc."""
    if version == "musl":
        return shutil.which("musl-gcc") or pytest.skip("needs musl-gcc")
    libraries, flags = glibc_folder(version), ""
    if version != "newest":
        root = libraries.parent
        flags = f"--sysroot={root} -B{root}/usr/lib64 -L{libraries} -L{root}/usr/lib64 -pthread"
    loader = libraries / LOADER
    return f"cc {flags} -Wl,--dynamic-linker={loader},-rpath={libraries},--disable-new-dtags"


def built_by(compiler, program):
    """An entry of a programs file, with another compiler."""
    return program | {"build": re.sub(r"\bcc\b", compiler, program.get("build", "true"))}
