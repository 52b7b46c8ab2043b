import argparse
import math
import subprocess
import sys

import pytest
from hangdoc.cli.common import emit, parse_duration
from hangdoc.store import load_run
from sample_runs import ok, run_of


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1.5m", 90), (".5s", 0.5), ("2h", 7200), ("1d", 86400), ("inf", math.inf)],
)
def test_durations_are_those_of_timeout(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "5ms", "1,5", "nan", "1_0", "m"])
def test_anything_else_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError):
        parse_duration(text)


def test_json_is_written_even_where_no_run_can_be_saved(tmp_path, monkeypatch, capsys):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    arguments = argparse.Namespace(out=blocked / "runs", json=str(tmp_path / "run.json"))
    assert emit(run_of(ok()), arguments) is None
    assert load_run(arguments.json) == run_of(ok())
    assert "could not be saved" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("cli.common", {"msgspec"}), ("report.terminal", {"rich", "jinja2"})],
)
def test_start_up_loads_nothing_heavy(module, heavy):
    script = f"import sys, hangdoc.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert heavy.isdisjoint(loaded)
