import json
from pathlib import Path

import pytest
from hangdoc.cli import main
from hangdoc.store import load_run, runs_in, write_json
from msgspec.structs import replace
from sample_runs import hang, run_of

RECORDING = Path(__file__).parents[1] / "store/format1/run.json.gz"


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return next(
        r for r in load_run(RECORDING).results if r.name == "pthread-callback" and r.diagnosis
    )


def explain(result, capfd, *options):
    write_json(run_of(result), "run.json")
    status = main(["explain", "run.json", "--json", "-", *options])
    out, err = capfd.readouterr()
    return status, json.loads(out)["results"][0], err


def test_the_verdict_comes_from_the_snapshots_and_the_file_is_left_alone(recorded, capfd):
    stale = replace(recorded, diagnosis=hang(kind="slow").diagnosis, as_expected=False)
    status, result, said = explain(stale, capfd)
    assert (status, result["diagnosis"]["kind"]) == (0, "gil-inversion")
    assert "it was saved as slow (likely)" in said
    assert load_run("run.json").results == [stale]
    assert not Path("reports").exists()


def test_a_hang_saved_with_no_diagnosis_gets_one(recorded, capfd):
    _, result, _ = explain(replace(recorded, diagnosis=None), capfd, "--out", "again")
    assert result["diagnosis"]["kind"] == "gil-inversion"
    assert load_run(*runs_in(Path("again"))).results[0].diagnosis.kind == "gil-inversion"


def test_a_verdict_that_the_case_does_not_expect_is_a_finding(recorded, capfd):
    recorded.expected.kind = "busy-loop"
    status, _, said = explain(recorded, capfd)
    assert (status, "expected busy-loop" in said) == (1, True)


def test_without_snapshots_the_saved_verdict_stands_and_says_so(recorded, capfd):
    _, result, said = explain(replace(hang(), snapshots=[]), capfd)
    assert (result["diagnosis"]["kind"], "has no snapshot" in said) == ("lock-inversion", True)
