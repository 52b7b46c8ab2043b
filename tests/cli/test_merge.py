"""`hangdoc merge`, on jobs generated from recorded ranks."""

import runpy
from pathlib import Path

import pytest
from hangdoc.cli import main
from hangdoc.cluster.condense import KEPT_WHOLE
from hangdoc.diagnose import diagnose
from hangdoc.model import Snapshot
from hangdoc.store import latest_run, load_run, runs_in, write_json

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(ROOT / "benchmarks" / "support" / "generated_ranks.py")


def job(name, size, odd, rest=0):
    (recorded,) = load_run(ROOT / "reports" / "recordings" / "ranks" / f"{name}.json.gz").results
    return list(GENERATOR["runs_of_job"](recorded, size, odd, rest))


def snapshot(run):
    return run.results[0].snapshots[0]


def facts(run):
    return snapshot(run).extras["ranks"]


@pytest.fixture
def merge(tmp_path, capsys):
    def merge(runs, *paths, status=0):
        GENERATOR["write_runs"](runs, tmp_path / "shared")
        paths = [*([tmp_path / "shared"] if runs else []), *paths]
        assert main(["merge", *map(str, paths), "--out", str(tmp_path / "out")]) == status
        return "".join(capsys.readouterr())

    return merge


def merged(tmp_path):
    return load_run(latest_run(tmp_path / "out")).results[0]


@pytest.mark.parametrize("name", ["gloo-mismatch", "openmpi-mismatch"])
def test_the_odd_rank_comes_first_and_condensing_changes_nothing(name, merge, tmp_path):
    runs = job(name, 64, {3: 1})
    text = merge(runs[::-1])
    assert text.startswith("collective-mismatch (likely)")
    assert text.index("Rank 3 on node0 waits in") < text.index("Ranks 0-2,4-63 wait in")
    tree = [line.split() for line in text.partition("Where the ranks are:\n")[2].splitlines()]
    assert [row[0] for row in tree if row[0][0].isdigit()] == ["0-63", "3", "0-2,4-63"]
    result = merged(tmp_path)
    assert sum(bool(one.sources) for one in result.snapshots) == KEPT_WHOLE + 1
    assert result.diagnosis == diagnose([snapshot(run) for run in runs])
    assert result.diagnosis == diagnose(result.snapshots)


def test_the_signature_does_not_depend_on_the_size_or_on_who_is_odd():
    jobs = [job("gloo-mismatch", 3, {0: 1}), job("gloo-mismatch", 40, {17: 1, 30: 1})]
    assert len({diagnose([snapshot(run) for run in runs]).signature for runs in jobs}) == 1


def test_neighbouring_collectives_behind_a_straggler_are_no_mismatch(merge):
    text = merge(job("gloo-straggler", 40, {0: 0, 29: 2}, rest=1))
    assert text.startswith("slow")
    assert "Rank 29 on node3 is late" in text


def test_without_the_stragglers_run_that_is_not_called_likely(merge):
    text = merge(job("gloo-straggler", 3, {0: 0, 2: 2}, rest=1)[:2])
    assert "(unknown)" in text.partition("\n")[0]
    assert "There is no snapshot of rank 2." in text


def test_a_lost_odd_rank_is_named_and_not_taken_for_one_that_exited(merge):
    runs = job("gloo-mismatch", 8, {5: 1})
    text = merge(runs[:5] + runs[6:])
    assert text.startswith("undetermined")
    assert "That may need rank 5, of which there is no snapshot." in text


def test_a_rank_that_exited_is_the_cause(merge):
    runs = job("gloo-mismatch", 8, {})
    facts(runs[5])["ranks"][0]["exit_status"] = 3
    runs[5].results[0].snapshots = [Snapshot(1, [], extras=snapshot(runs[5]).extras)]
    text = merge(runs)
    assert text.startswith("abandoned-lock (likely)")
    assert "Rank 5 has exited with status 3" in text


def test_hosts_that_are_all_in_one_call_may_only_be_cut_off(merge):
    text = merge(job("gloo-mismatch", 16, {}))
    assert text.startswith("undetermined")
    assert "none is the odd one out" in text


def test_damaged_files_are_named_and_the_rest_count(merge, tmp_path):
    damaged = {
        "cut.json": b'{"format": 1, "results": [{"na',
        "empty.json": b"",
        "other.json": b"[]",
    }
    for name, data in damaged.items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in (*damaged, "absent.json")]
    text = merge(job("gloo-mismatch", 4, {1: 1}), *paths)
    assert text.startswith("collective-mismatch")
    assert all(f"hangdoc: {path}" in text for path in paths)
    assert any("cut.json" in note for note in merged(tmp_path).diagnosis.notes)
    assert "none of these runs has a snapshot" in merge([], *paths, status=2)


@pytest.mark.parametrize("wrong", [{"rank": -1}, {"size": 10**12}, {"rank": "x"}, {"pid": 0}])
def test_a_run_with_impossible_facts_counts_as_missing(wrong, merge):
    runs = job("gloo-mismatch", 4, {1: 1})
    facts(runs[3])["ranks"][0] |= wrong
    facts(runs[3])["taken_at"] += 1
    text = merge(runs)
    assert text.startswith("collective-mismatch")
    assert "There is no snapshot of rank 3." in text


def test_a_shared_folder_gives_its_latest_job(merge, tmp_path):
    old, new = job("gloo-mismatch", 4, {1: 1}), job("gloo-mismatch", 4, {2: 1})
    for run in old:
        facts(run)["taken_at"] -= 1000
        facts(run)["ranks"][0]["job"] = "yesterday"
    write_json(new[0], str(tmp_path / "again.json"))
    text = merge(new + old, tmp_path / "again.json")
    assert "Rank 2 waits in barrier" in text
    assert "5 of the snapshots are repeats, or belong to another job" in text
    assert len(runs_in(tmp_path / "shared")) == 8


def test_snapshots_far_apart_get_a_caveat(merge):
    runs = job("gloo-mismatch", 3, {1: 1})
    facts(runs[1])["taken_at"] += 600
    assert "s apart" in merge(runs)


def test_the_page_shows_the_tree(merge, tmp_path):
    merge(job("gloo-mismatch", 64, {3: 1}))
    page = tmp_path / "page.html"
    assert main(["report", str(tmp_path / "out"), "--html", str(page)]) == 0
    assert "0-2,4-63    average (app.py:" in page.read_text()
