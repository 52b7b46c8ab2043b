from pathlib import Path
from xml.etree import ElementTree

import pytest
from hangdoc.cli import main
from hangdoc.store import load_run, save_run, write_json
from sample_runs import hang, ok, run_of


@pytest.fixture(autouse=True)
def _two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANGDOC_OUT", "runs")
    write_json(run_of(ok("older")), "older.json")
    save_run(load_run("older.json"))
    save_run(run_of(hang("newer")))


@pytest.mark.parametrize(
    ("words", "name"), [([], "newer"), (["runs"], "newer"), (["older.json"], "older")]
)
def test_the_latest_run_is_the_default(capfd, words, name):
    assert main(["report", *words]) == 0
    assert capfd.readouterr().out.startswith(name)


def test_standard_output_holds_the_report_alone(capfd):
    assert main(["report", "--junit", "-", "--markdown", "new/summary.md", "--html"]) == 0
    assert ElementTree.fromstring(capfd.readouterr().out).find(".//failure") is not None
    for path in ("new/summary.md", "reports/report.html"):
        assert "worker-0 waits for lock_1." in Path(path).read_text()


@pytest.mark.parametrize(
    "words", [["--html", "older.json"], ["--html", "runs"], ["--junit", "a", "--markdown", "a"]]
)
def test_a_report_replaces_neither_a_run_nor_another_report(words):
    assert main(["report", *words]) == 2
    assert load_run("older.json").results == [ok("older")]


def test_the_default_baseline_is_used_only_where_it_fits(capfd):
    def page(*words):
        capfd.readouterr()
        assert main(["report", *words, "--html", "-"]) == 0
        return capfd.readouterr().out

    main(["gate", "older.json", "--update"])
    assert "Gate passed" in page("older.json")
    assert "Against the baseline" not in page()
    assert "Gate failed" in page("--baseline", "reports/baseline.json")
    Path("reports/baseline.json").write_text("damaged")
    assert "Against the baseline" not in page("older.json")
