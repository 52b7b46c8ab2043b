"""The catalogue's host cases, and programs that end well, on other Pythons and C libraries."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hangdoc.catalog.trial import Trial, run_trial
from hangdoc.report.text import as_text, result_lines
from hangdoc.watchdog import WatchOptions, watch_command
from hangs import prepare
from platform_support import (
    HOST_CASES,
    LOADER,
    SURVIVORS,
    built_by,
    compiler_for,
    glibc_folder,
    too_slow_for_ci,
)
from targets import DEADLINE_S

pytestmark = [pytest.mark.runtimes, pytest.mark.timeout(600)]

PYTHONS = ["python3.9", "python3.15", "python3.13t", "python3.14t"]
GLIBCS = ["2.17", "2.28", "newest"]
LIBCS = [*GLIBCS, "musl"]
RECIPES = {name: case.recipes["host"] for name, case in HOST_CASES.items()}
IN_PYTHON = [name for name, recipe in RECIPES.items() if "{python}" in recipe.commands["bug"]]
IN_C = [
    name
    for name, recipe in RECIPES.items()
    if name not in IN_PYTHON and any("{cc}" in step for step in recipe.build)
]


def installed(python):
    return shutil.which(python) or pytest.skip(f"needs {python}")


def told(result):
    return as_text(result_lines(result, stacks=True))


def run(name, recipe, variant):
    return run_trial(Trial(replace(HOST_CASES[name], recipes={"host": recipe}), "host", variant))


def check(name, recipe, is_right=lambda result: result.as_expected):
    """A slow machine may not reach the hang within the case's budget, so that is raised."""
    twin = run(name, recipe, "fixed")
    assert twin.as_expected, told(twin)
    for factor in (1, 3, 10):
        idle_s, timeout_s = recipe.idle_s and recipe.idle_s * factor, recipe.timeout_s * factor
        bug = run(name, replace(recipe, idle_s=idle_s, timeout_s=timeout_s), "bug")
        if is_right(bug) or (bug.diagnosis and bug.diagnosis.confidence == "proven"):
            break
    assert is_right(bug), told(bug)
    return bug


def check_on_python(name, path):
    recipe = RECIPES[name]
    for need in recipe.needs:
        if need.module and subprocess.call([path, "-c", f"import {need.module}"]):
            pytest.skip(f"{path} lacks {need.module}")
    commands = {
        variant: [path if word == "{python}" else word for word in words]
        for variant, words in recipe.commands.items()
    }
    programs = [need for need in recipe.needs if need.program]
    bug = check(name, replace(recipe, commands=commands, needs=programs))
    assert path in bug.command
    return bug


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("name", IN_PYTHON)
def test_case_on_python(name, python, monkeypatch):
    if RECIPES[name].expected.kind == "gil-inversion":
        monkeypatch.setenv("PYTHON_GIL", "1")  # as after the import of an extension that needs it
    check_on_python(name, installed(python))


def python_on(glibc, folder):
    """An environment of CPython 3.9, which is built for glibc 2.17, with another loader."""
    home, libraries = Path(installed("python3.9")).resolve().parents[1], glibc_folder(glibc)
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(home / "lib")
    path = str(shutil.copy(home / "bin/python3.9", folder / "bin"))
    search = ["--force-rpath", "--set-rpath", f"{libraries}:{home}/lib"]
    for change in (search, ["--set-interpreter", libraries / LOADER]):
        subprocess.run([installed("patchelf"), *change, path], check=True)
    return path


@too_slow_for_ci
@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("name", IN_PYTHON)
def test_python_case_on_glibc(name, glibc, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", compiler_for(glibc))
    bug = check_on_python(name, python_on(glibc, tmp_path))
    assert any(".runtimes/glibc" in path for path in bug.snapshots[0].processes[0].modules)


@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("name", IN_C)
def test_case_on_libc(name, libc, monkeypatch):
    def is_right(result):
        if libc == "musl" and result.diagnosis and result.diagnosis.kind == "undetermined":
            return any("uses musl" in note for note in result.diagnosis.notes)
        return result.as_expected

    monkeypatch.setenv("CC", compiler_for(libc))
    bug = check(name, RECIPES[name], is_right)
    if bug.outcome == "hang":
        modules = bug.snapshots[0].processes[0].modules
        assert any(("musl" if libc == "musl" else ".runtimes/glibc") in path for path in modules)


@pytest.mark.parametrize("platform", PYTHONS + LIBCS)
def test_programs_that_end_well_are_left_to(platform, tmp_path):
    def watch(name):
        proofs = []
        options = WatchOptions(
            timeout_s=DEADLINE_S, cwd=tmp_path / name, on_deadlock=lambda *told: proofs.append(told)
        )
        return name, watch_command(commands[name], options), proofs

    commands = {}
    for name, program in SURVIVORS.items():
        (tmp_path / name).mkdir()
        if platform in PYTHONS and "app.py" in program["files"]:
            commands[name] = prepare(program, tmp_path / name, python=installed(platform))
        elif platform in LIBCS and "main.c" in program["files"]:
            commands[name] = prepare(built_by(compiler_for(platform), program), tmp_path / name)

    assert commands
    with ThreadPoolExecutor(len(commands)) as pool:
        for name, result, proofs in pool.map(watch, commands):
            assert result.outcome == "ok", f"{name}: {told(result)}"
            assert SURVIVORS[name].get("deadlocks") or not proofs, name
