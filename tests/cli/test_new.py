import json
import shlex

import pytest
from catalog_support import Project

AWKWARD = ["--", "{python}", "{}", "a b", 'é"\\', "$HOME", "\U0001f600\x7f\n", "|"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("words", [["--cases", "cases", "mine"], ["mine", "--cases", "cases"]])
def test_the_case_runs_the_same_words_in_the_same_folder(project, words):
    script = 'pwd; printf "[%s]" "$@"'
    assert project.hangdoc("new", *words, "--", "sh", "-c", script, "sh", *AWKWARD).returncode == 0
    _, (result,), _ = project.run("mine")
    assert result["output_tail"] == f"{project.folder}\n" + "".join(f"[{w}]" for w in AWKWARD)


def test_the_suggested_command_finds_the_case(project):
    advice = project.hangdoc("new", "mine", "--", "true").stdout
    done = project.hangdoc(*shlex.split(advice.partition("then: hangdoc")[2]))
    assert "mine [host, bug]: ok" in done.stdout


def test_pyproject_names_the_folder_for_every_command(project):
    (project.folder / "pyproject.toml").write_text('[tool.hangdoc]\ncases = "my cases"')
    below = project.folder / "src"
    below.mkdir()
    project.hangdoc("new", "mine", "--", "true", cwd=below)
    assert (project.folder / "my cases/mine/case.toml").exists()
    assert project.hangdoc("list").stdout.startswith("mine\n")
    run = json.loads(project.hangdoc("run", "all", "--json", "-", cwd=below).stdout)
    assert [result["name"] for result in run["results"]] == ["mine"]


def test_an_existing_case_is_not_overwritten(project):
    file = project.case("mine", "# precious") / "case.toml"
    done = project.hangdoc("new", "--cases", "cases", "mine", "--", "true")
    assert (done.returncode, file.read_text()) == (2, "# precious")


@pytest.mark.parametrize(
    "words", [["mine"], ["mine", "--"], ["../up", "--", "true"], ["all", "--", "true"]]
)
def test_bad_usage_writes_nothing(project, words):
    assert project.hangdoc("new", *words).returncode == 2
    assert not list(project.folder.iterdir())
