"""gVisor, and a model of it: Linux with what gVisor's /proc lacks taken away."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from hangdoc.diagnose import diagnose
from hangdoc.snapshot.take import take_snapshot
from hangdoc.target import procfs
from hangs import FULL, at_rest, prepare
from platform_support import HOST_CASES, SURVIVORS, too_slow_for_ci
from targets import DEADLOCK, HANGDOC, hangdoc, python

NEED_NO_WAITS = ("busy-loop", "chapel-exported-on", "jit-inline-blowup")


def hide_waits(monkeypatch):
    for reader in ("syscall", "schedule", "shows_system_calls"):
        monkeypatch.setattr(procfs, reader, lambda *_: None)


def test_with_no_system_calls_to_see_it_says_so_rather_than_guess(monkeypatch):
    with at_rest(python(DEADLOCK, "tangle()")) as process:
        hide_waits(monkeypatch)
        found = diagnose([take_snapshot(process.pid, FULL)])
    assert found.kind == "undetermined"
    assert "gVisor" in found.summary


@pytest.mark.parametrize(("step", "kind"), [("time.sleep(1)", "undetermined"), ("0", "busy-loop")])
def test_a_poll_that_is_charged_every_tick_is_no_busy_loop(step, kind, monkeypatch):
    def charged(pid, tid, read=procfs.thread_stat):
        return read(pid, tid)._replace(cpu_s=time.monotonic())

    with at_rest(python("import time; print()", f"while True: {step}"), spins=True) as process:
        hide_waits(monkeypatch)
        monkeypatch.setattr(procfs, "thread_stat", charged)
        found = diagnose([take_snapshot(process.pid, FULL)])
    assert found.kind == kind, found.summary


def test_a_launcher_that_found_no_signal_masks_still_hands_signals_on(tmp_path):
    done = hangdoc(
        *("exec", "--out", tmp_path, "--", "/bin/sh", "-c", "kill -HUP $$; echo alive"),
        env=os.environ | {"_HANGDOC_LAUNCHER": "  0"},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    assert (done.returncode, done.stdout) == (0, b"alive\n")


def in_gvisor(folder, *words, **settings):
    """The results of a command of hangdoc's."""
    sandbox = ["runsc", "--network=none", "--root", folder / "runsc", "do"]
    if not shutil.which("runsc") or subprocess.call([*sandbox, *HANGDOC, "--version"]):
        pytest.skip("needs a runsc that can start a sandbox here")
    command = [*sandbox, *HANGDOC, words[0], "--out", "/tmp", "--json", "-", *words[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False, **settings)
    return json.loads(done.stdout)["results"]


@pytest.mark.runtimes
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "lock-inversion" else too_slow_for_ci)
        for name in HOST_CASES
        if name != "external-wait"  # the sandbox may not open a named pipe in the host's folder
    ],
)
def test_a_hang_is_ended_and_is_right_or_says_what_is_missing(name, tmp_path):
    bug, twin = in_gvisor(tmp_path, "run", name, "--bundled", "--backend", "host")

    assert twin["outcome"] == "ok"
    if name in NEED_NO_WAITS:
        assert bug["as_expected"], bug["diagnosis"]
    else:
        assert (bug["outcome"], bug["diagnosis"]["kind"]) == ("hang", "undetermined")
        assert any("gVisor" in note for note in bug["diagnosis"]["notes"])


@too_slow_for_ci
@pytest.mark.runtimes
@pytest.mark.parametrize("name", SURVIVORS)
def test_a_program_that_ends_well_is_left_to(name, tmp_path):
    command = prepare(SURVIVORS[name], tmp_path)
    (result,) = in_gvisor(tmp_path, "exec", "--timeout", "100", "--", *command, cwd=tmp_path)
    assert result["outcome"] == "ok", result
