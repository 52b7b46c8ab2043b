"""No Chapel compiler can be installed, so a script prints the runtime's error for each source."""

import pytest
from runtime_support import watch

LOOP = "@assertOnGpu foreach i in 1..n do a[i] = i;"


def halt_in(folder, source):
    lines = source.split(" | ")
    (folder / "lib.chpl").write_text("\n".join(lines).replace("LOOP", LOOP))
    number = next(n for n, line in enumerate(lines, 1) if "LOOP" in line)
    script = f"echo 'lib.chpl:{number}: error: assertOnGpu() failed' >&2; exit 1"
    return watch(["sh", "-c", script], idle_s=None, cwd=folder).diagnosis


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("export proc fill(n: int) { | on here.gpus[0] { | LOOP | } | }", 2),
        ("export proc fill(n: int, | m: int) { | on gpu do | LOOP | }", 3),
        (
            "export proc fill() { | begin { | g(); | } | on gpu { // begin | f(); | LOOP | } | }",
            5,
        ),
    ],
)
def test_an_on_statement_with_no_task_around_it(tmp_path, source, line):
    found = halt_in(tmp_path, source)
    assert (found.kind, found.confidence) == ("missing-context", "likely")
    assert [str(frame) for frame in found.culprits] == [f"fill (lib.chpl:{line})"]


@pytest.mark.parametrize(
    "source",
    [
        "proc main() { | on here.gpus[0] { | LOOP | } | }",
        "export proc fill() { | sync begin on here.gpus[0] { | LOOP | } | }",
        "export proc fill() { | coforall gpu in here.gpus do | on gpu { | LOOP | } | }",
        "export proc fill() { | on here.gpus[0] { | f(); | } | LOOP | }",
        "export proc other() { | f(); | } | on here.gpus[0] { | LOOP | }",
    ],
)
def test_the_same_error_with_another_cause_gets_no_diagnosis(tmp_path, source):
    assert halt_in(tmp_path, source) is None


def test_an_error_that_names_a_missing_file_gets_no_diagnosis(tmp_path):
    script = "echo 'gone.chpl:7: error: assertOnGpu() failed'; exit 1"
    result = watch(["sh", "-c", script], idle_s=None, cwd=tmp_path)
    assert (result.outcome, result.diagnosis) == ("failed", None)
