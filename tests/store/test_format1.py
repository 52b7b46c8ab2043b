"""Files that hangdoc has written stay readable for good. Never rewrite those in format1/.

They come from a real `hangdoc run`, with the folders in its paths renamed.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hangdoc.cli import main
from hangdoc.store import load_run
from hangdoc.store.documents import encode

ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT / "docs/schema"
RUN = Path(__file__).with_name("format1") / "run.json.gz"
BASELINE = RUN.with_name("baseline.json")


def within(old, new):
    """Whether all of `old` is still in `new`, which may have more fields."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_no_field_of_a_saved_run_is_lost():
    assert within(json.loads(gzip.decompress(RUN.read_bytes())), json.loads(encode(load_run(RUN))))


def test_the_saved_run_passes_its_baseline_and_is_explained_as_expected():
    assert main(["gate", str(RUN), "--baseline", str(BASELINE)]) == 0
    assert main(["explain", str(RUN)]) == 0


@pytest.mark.parametrize("name", ["run", "baseline"])
def test_the_published_schema_accepts_format_1_alone(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())
    document = json.loads(encode(load_run(RUN)) if name == "run" else BASELINE.read_bytes())
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(document)
    assert not validator.is_valid(document | {"format": 2})


def test_the_published_schemas_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/write_schemas.py", tmp_path], check=True)
    for path in SCHEMAS.iterdir():
        published, current = (json.loads(p.read_bytes()) for p in (path, tmp_path / path.name))
        assert published == current, "run `python tools/write_schemas.py`"
