"""The catalogue's host cases, and programs that end well, as an ordinary user in an emulator.

It needs g++-aarch64-linux-gnu.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from guests import run_in_guest
from hangdoc.catalog.placeholders import fill
from hangs import prepare
from platform_support import HOST_CASES, ROOT, SURVIVORS, built_by, too_slow_for_ci

DEADLINE_S = 3600
pytestmark = [
    pytest.mark.runtimes,
    pytest.mark.timeout(2 * DEADLINE_S),
    too_slow_for_ci,
    pytest.mark.parametrize("machine", ["x86_64", "aarch64"]),
]

# The guest has no compiler: this stands in for one, and gives what was built here from that source.
COMPILER = """#!/bin/sh
for word; do
    case $word in *.c | *.cpp) source=${word#/hangdoc} ;; esac
    [ "$last" = -o ] && output=$word
    last=$word
done
cp "/job/built$source" "$output"
"""
RUN_ALL = """
export CC=/job/cc CXX=/job/cc PYTHONPATH=$PYTHONPATH:/job/site-packages
python3 -m hangdoc run all --backend host --out /tmp/runs --json run.json >run.txt 2>&1
"""


def compiler(machine, name="gcc"):
    signed = ["-mbranch-protection=standard"] if machine == "aarch64" else []
    return [f"{machine}-linux-gnu-{name}", *signed, f"-fdebug-prefix-map={ROOT}=/hangdoc"]


def build_here(case, machine, folder):
    values = {"case": [str(case.folder)], "csrc": [f"{ROOT}/csrc"], "build": [""]}
    values |= {"cc": compiler(machine), "cxx": compiler(machine, "g++")}
    for step in case.recipes["host"].build:
        for variant in ("bug", "fixed") if step[0] in ("{cc}", "{cxx}") else ():
            words = fill(step, values | {"variant": [variant]}, case.name)
            (source,) = (Path(word) for word in words if word.endswith((".c", ".cpp")))
            output = words[words.index("-o") + 1] = folder / source.relative_to(ROOT)
            output.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(words, check=True)


def install_libraries(machine, folder):
    needs = [need for case in HOST_CASES.values() for need in case.recipes["host"].needs]
    pip = [sys.executable, "-m", "pip", "install", "--only-binary", ":all:", "--target", folder]
    tags = [f"--platform=manylinux{glibc}_{machine}" for glibc in ("2014", "_2_28")]
    names = {need.get.split()[-1] for need in needs if need.module}
    subprocess.run([*pip, "--python-version=3.11", *tags, *names], check=True)


def test_host_cases(machine, tmp_path):
    job = tmp_path / "job"
    for case in HOST_CASES.values():
        build_here(case, machine, job / "built")
    install_libraries(machine, job / "site-packages")
    (job / "cc").write_text(COMPILER)
    (job / "cc").chmod(0o755)

    run_in_guest(machine, job, RUN_ALL, DEADLINE_S)

    results = json.loads((job / "run.json").read_text())["results"]
    right = [result["name"] for result in results if result.get("as_expected")]
    assert sorted(right) == sorted(2 * [*HOST_CASES]), (job / "run.txt").read_text()


def test_programs_that_end_well_are_left_to(machine, tmp_path):
    job, script = tmp_path / "job", ""
    for name, program in SURVIVORS.items():
        (job / name).mkdir(parents=True)
        command = prepare(built_by(shlex.join(compiler(machine)), program), job / name, "python3")
        script += (
            f"cd /job/{name}; hangdoc exec --timeout 200 --json run.json -- {' '.join(command)}\n"
        )

    console = run_in_guest(machine, job, script, DEADLINE_S)

    for name in SURVIVORS:
        (result,) = json.loads((job / name / "run.json").read_text())["results"]
        assert result["outcome"] == "ok", console
