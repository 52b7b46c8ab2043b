"""Runs recorded on real runtimes and GPUs, diagnosed afresh. None of those has to be installed."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest
from hangdoc.catalog.expectation import is_as_expected
from hangdoc.diagnose import diagnose
from hangdoc.model import Frame, Machine, Process, Result, Snapshot, Thread
from hangdoc.report.text import as_text, result_lines
from hangdoc.store import load_run, new_run, write_json

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT / "reports" / "recordings"


@pytest.mark.parametrize(
    "path", sorted(RECORDINGS.rglob("*.json*")), ids=lambda p: str(p.relative_to(RECORDINGS))
)
def test_a_recording_gets_the_diagnosis_that_it_expects(path):
    results = [result for result in load_run(path).results if result.snapshots]
    assert results
    for result in results:
        assert result.expected, "tools/scrub_recording.py gives every result an expectation"
        result.diagnosis = diagnose(result.snapshots)
        assert is_as_expected(result), as_text(result_lines(result, stacks=True))
        assert not any(note.startswith("The rules in") for note in result.diagnosis.notes)


def scrub(folder, *modules):
    frames = [Frame("f", None, None, module=module) for module in modules]
    process = Process(7, 1, "app", modules=list(modules), threads=[Thread(7, "app", "S")])
    process.threads[0].frames = frames
    snapshot = Snapshot(7, [process], "gpu-17", output_tail="gpu-17: see /tmp/job.81/log")
    results = [
        Result("app", None, None, "hang", 1.0, None, attempt=attempt, snapshots=[snapshot])
        for attempt in (1, 2)
    ]
    run = new_run("exec", results)
    run.machine = Machine("gpu-17")
    write_json(run, str(folder / "run.json"))
    tool = [sys.executable, ROOT / "tools" / "scrub_recording.py"]
    return subprocess.run([*tool, "run.json", "out.json.gz"], cwd=folder, capture_output=True)


def test_scrubbing_removes_another_machines_names_and_further_attempts(tmp_path):
    done = scrub(
        tmp_path,
        "/data/kim/clone/.venv/lib/python3.12/site-packages/x.so",
        "/data/kim/cache/hangdoc/build/case/program",
        "/home/kim/app",
    )
    assert done.returncode == 0, done.stderr
    text = gzip.decompress((tmp_path / "out.json.gz").read_bytes()).decode()
    assert not [word for word in ("kim", "gpu-17", "job.81") if word in text]
    (result,) = load_run(tmp_path / "out.json.gz").results
    assert result.expected.kind == result.diagnosis.kind


def test_scrubbing_refuses_to_make_a_library_look_like_the_users_code(tmp_path):
    done = scrub(tmp_path, "/opt/jvm/hangdoc/build/libx.so")
    assert b"whose code is whose" in done.stderr
    assert not (tmp_path / "out.json.gz").exists()
