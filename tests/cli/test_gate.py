import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hangdoc.cli import main
from hangdoc.store import save_run, write_json
from sample_runs import hang, ok, run_of, skipped

BASELINE = Path("reports/baseline.json")


@pytest.fixture
def gate(tmp_path, monkeypatch, capfd):
    """Saves a run of the given results, and returns the gate's status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    for name in ("HANGDOC_OUT", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)

    def call(results, *options):
        save_run(run_of(*results))
        return main(["gate", *options]), "".join(capfd.readouterr())

    return call


def test_a_baseline_is_made_then_held_then_moved(gate):
    status, text = gate([ok()])
    assert (status, "hangdoc gate --update" in text) == (2, True)
    assert gate([ok()], "--update")[0] == 0
    assert gate([ok()])[0] == 0
    status, text = gate([hang(variant="fixed")])
    assert status == 1
    assert "regression: case [host, fixed]: a new hang" in text
    assert "worker-0 waits for lock_1." in text
    assert gate([hang(variant="fixed")], "--update")[0] == 0
    status, text = gate([ok()])
    assert (status, "fixed: case [host, fixed]: the hang went away" in text) == (0, True)


@pytest.mark.parametrize(
    ("options", "expected", "said"),
    [
        ([], 0, "not checked: no GPU was found\n    case [cuda, bug]"),
        (["--require", "host"], 0, "Gate passed"),
        (["--require", "host,CUDA"], 1, "required: case [cuda, bug]"),
        (["--require"], 1, "required: case [cuda, bug]"),
        (["--require", "cdua"], 2, "Did you mean cuda?"),
        (["--slower", "nan"], 2, "not a number of 1 or more"),
    ],
)
def test_options(gate, options, expected, said):
    gate([ok(), hang(backend="cuda")], "--update")
    status, text = gate([ok(), skipped()], *options)
    assert (status, said in text) == (expected, True), text


@pytest.mark.parametrize(
    ("results", "options"),
    [
        ([], []),
        ([skipped()], []),
        ([ok("other"), skipped()], ["--require", "cuda"]),
        ([ok("other"), ok("case", None, None, outcome="failed", as_expected=False)], []),
    ],
)
def test_a_run_that_is_unfit_leaves_the_baseline_alone(gate, results, options):
    gate([ok()], "--update")
    before = BASELINE.read_bytes()
    status, text = gate(results, "--update", *options)
    assert (status, "was not updated" in text, BASELINE.read_bytes()) == (1, True, before)


def test_an_update_does_not_replace_a_baseline_that_it_cannot_read(gate):
    BASELINE.parent.mkdir()
    BASELINE.write_text('{"format": 2}')
    assert gate([ok()], "--update")[0] == 2
    assert BASELINE.read_text() == '{"format": 2}'


def test_a_failing_gate_writes_all_its_reports(gate, monkeypatch):
    gate([ok()], "--update")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    status, text = gate([hang(variant="fixed")], "--junit", "a.xml", "--markdown", "b.md")
    assert (status, "\n::error title=" in text) == (1, True)
    assert ElementTree.parse("a.xml").find(".//failure") is not None
    assert "Gate failed" in Path("b.md").read_text()
    assert "::error" not in gate([hang(variant="fixed")], "--no-annotations")[1]


def test_updates_at_once_lose_no_entry_under_any_locale(tmp_path):
    baseline = tmp_path / "é dir" / "base line.json"
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    children = []
    for n in range(4):
        write_json(run_of(ok(f"é{n}"), partial=True), path := str(tmp_path / f"{n}.json"))
        command = ["-m", "hangdoc", "gate", path, "--update", "--baseline", baseline]
        children.append(subprocess.Popen([sys.executable, *command], env=env))
    assert [child.wait() for child in children] == [0] * 4
    entries = json.loads(baseline.read_bytes())["entries"]
    assert [entry["name"] for entry in entries] == ["é0", "é1", "é2", "é3"]


def test_a_project_can_name_its_baseline(gate):
    Path("pyproject.toml").write_text('[tool.hangdoc]\nbaseline = "ci/hangs.json"\n')
    assert [gate([ok()], "--update")[0], gate([ok()])[0]] == [0, 0]
    assert (Path("ci/hangs.json").exists(), BASELINE.exists()) == (True, False)
