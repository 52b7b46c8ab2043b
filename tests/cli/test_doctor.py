from catalog_support import Project


def test_the_readers_work_here(tmp_path):
    done = Project(tmp_path).hangdoc("doctor")
    assert done.returncode == 0, done.stdout
    for subject in ("Python stacks", "native stacks", "lock owners", "back end opencl"):
        assert f"ok      {subject}" in done.stdout


def test_what_is_missing_comes_with_its_fix(tmp_path):
    project = Project(tmp_path)
    project.env |= {"PATH": str(tmp_path), "CC": "", "CXX": ""}
    lines = [line.strip() for line in project.hangdoc("doctor").stdout.splitlines()]
    at = lines.index("missing back end gcc: g++ is not on PATH")
    assert lines[at + 1] == "Fix: sudo apt install g++"
