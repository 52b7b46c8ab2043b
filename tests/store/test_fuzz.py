"""A damaged file gets a result or a message, never a traceback."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hangdoc.cli import main
from hangdoc.store import write_json
from hangdoc.store.documents import encode
from sample_runs import HOSTILE, hang, ok, run_of, skipped

ROUNDS = 120
ODD_VALUES = {
    str: ["", " ", "\n", HOSTILE, "t0", "HANG", "x" * 3000],
    int: [0, -1, 1, 2**64, -(10**400)],
    float: [0.0, -1.0, 5e-324, 1.79e308, -1.79e308],
    bool: [True, False],
    list: [[]],
    dict: [{}],
    type(None): ["", 0],
}
ANY_VALUE = [None, *(value for values in ODD_VALUES.values() for value in values)]


def slots(value):
    """Every place in a JSON document, as its container and its key."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        if key != "frames":  # or nearly all damage would land there
            yield from slots(value[key])


def damage(data, chance):
    if chance.random() < 0.2:
        start = chance.randrange(len(data))
        end = chance.choice([start, start + 1, start + 40, len(data)])
        return data[:start] + chance.randbytes(chance.randrange(3)) + data[end:]
    document = json.loads(data)
    for container, key in chance.sample(list(slots(document)), chance.randint(1, 3)):
        alike = chance.random() < 0.9
        container[key] = chance.choice(ODD_VALUES[type(container[key])] if alike else ANY_VALUE)
    return json.dumps(document).encode()


@pytest.fixture
def run_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json(run_of(hang(victims=1), ok(), skipped()), "run.json")
    assert main(["gate", "run.json", "--update"]) == 0
    return Path("run.json")


def test_damaged_runs(run_file):
    data, statuses = run_file.read_bytes(), set()
    reports = ["--junit", "-", "--markdown", "/dev/null"]
    for seed in range(ROUNDS):
        run_file.write_bytes(damage(data, random.Random(seed)))
        statuses.add(main(["report", "run.json", "--stacks", "--html", "/dev/stderr", *reports]))
        statuses.add(main(["gate", "run.json", "--annotations", *reports]))
        statuses.add(main(["explain", "run.json"]))
    assert statuses == {0, 1, 2}


def test_damaged_baselines(run_file):
    baseline = Path("reports/baseline.json")
    data, statuses = baseline.read_bytes(), set()
    for seed in range(ROUNDS):
        baseline.write_bytes(damage(data, random.Random(seed)))
        statuses.add(main(["gate", "run.json"]))
    assert statuses == {0, 1, 2}


AUDITED = """
import sys
from hangdoc.cli import main
events = []
sys.addaudithook(lambda event, details: events.append((event, details[:1])))
statuses = [main(words.split()) for words in sys.argv[1:]]
started = ("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect")
assert not [e for e in events if e[0].startswith(started) or "named-inside" in str(e[1])]
assert statuses == [0, 0, 0], statuses
"""


def test_reading_a_run_starts_nothing_and_opens_no_path_named_in_it(run_file):
    run_file.write_bytes(encode(run_of(hang())).replace(b"/project", b"/named-inside"))
    commands = ["report run.json --stacks --html", "explain run.json", "gate run.json --update"]
    child = subprocess.run([sys.executable, "-c", AUDITED, *commands], capture_output=True)
    assert child.returncode == 0, child.stderr.decode()
