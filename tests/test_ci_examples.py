import re
import shutil
import subprocess
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WORKFLOW = ROOT / ".github/workflows/ci.yml"


@pytest.mark.runtimes
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_workflow_passes_actionlint():
    checked = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    "path", [WORKFLOW, ROOT / "docs/examples/gitlab-ci.yml"], ids=["github", "gitlab"]
)
def test_the_examples_use_options_that_exist(path):
    commands = re.findall(r"(?:run:|-) hangdoc (\w+)([^|>\n]*)", path.read_text())
    assert {name for name, _ in commands} == {"run", "gate", "report"}
    for name, words in commands:
        import_module(f"hangdoc.cli.{name}").add_arguments(parser := ArgumentParser())
        assert parser.parse_known_args(words.split())[1] == []
