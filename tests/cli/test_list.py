import subprocess

from catalog_support import Project


def test_it_shows_back_ends_and_what_a_missing_one_needs(tmp_path):
    project = Project(tmp_path)
    project.case(
        "mine",
        'description = "Waits"\ncommand = "x"\nkind = "slow"\n[backends.host]\n[backends.gcc]\n'
        'caveat = "not yet run"\nneeds = [{ module = "no.such", get = "pip install it" }]',
    )
    done = project.hangdoc("list", "--cases", "cases")
    assert done.returncode == 0
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "mine: Waits",
        "host ready slow",
        "gcc missing slow (not yet run)",
        "",
        "gcc: the Python module no.such is not installed",
        "To get it: pip install it",
    ]


def test_a_listed_command_is_built_and_runs_from_any_folder(tmp_path):
    project = Project(tmp_path / "my project")
    project.case(
        "mine",
        "build = ['cp note.txt {build}/built']\nenv = { WHO = 'the {backend}' }\n"
        "command = ['sh', '-c', 'cat note.txt \"$0\"; echo $WHO', '{build}/built']",
        note_txt="hello ",
    )
    listed = project.hangdoc("list", "--commands", "--cases", "cases").stdout
    command = listed.partition("bug:")[2]
    assert subprocess.check_output(command, shell=True, cwd="/") == b"hello hello the host\n"


def test_broken_cases_are_named_after_the_rest_are_listed(tmp_path):
    project = Project(tmp_path)
    project.case("bad-toml", "=")
    project.case("bad-word", 'command = "{pyton}"')
    project.case("good", 'command = "true"')
    done = project.hangdoc("list", "--cases", "cases")
    assert done.returncode == 2
    assert "good" in done.stdout
    assert "bad-toml/case.toml" in done.stderr and "Did you mean python?" in done.stderr
