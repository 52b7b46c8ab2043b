import shlex
from pathlib import Path

import pytest
from builds import write
from hangdoc.errors import HangdocError
from hangdoc.reduce.command import Command


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write(tmp_path, dict.fromkeys(["src/a.c", "inc/a.h", "build/a.o", "flags", "c", "cc"], ""))
    monkeypatch.chdir(tmp_path)


def command(text):
    return Command(shlex.split(text), Path("src/a.c"))


@pytest.mark.parametrize(
    ("given", "moved"),
    [
        ("gcc -c ./src/a.c -o build/a.o", "gcc -c /new.c -o a.o"),
        ("gcc src/a.c -obuild/a.o -MF /tmp/a.d", "gcc /new.c -oa.o -MF a.d"),
        ("./cc -Iinc -I inc @flags src/a.c", "HERE/cc -IHERE/inc -I HERE/inc @HERE/flags /new.c"),
        ("gcc -x c -DDIR=inc src/a.c -o /dev/null", "gcc -x c -DDIR=inc /new.c -o /dev/null"),
        ("tool --input=src/a.c --output=build/a.o", "tool --input=/new.c --output=a.o"),
        ("rustc src/a.c --out-dir build -L all=inc", "rustc /new.c --out-dir . -L all=HERE/inc"),
        ("sh -c 'gcc -c src/a.c; true'", "sh -c 'gcc -c /new.c; true'"),
    ],
)
def test_inputs_stay_at_home_and_outputs_go_to_scratch(given, moved, tmp_path):
    expected = shlex.split(moved.replace("HERE", str(tmp_path)))
    assert command(given).for_scratch(Path("/new.c")) == expected


def test_flags_are_dropped_with_their_values_and_never_a_wrapper_s():
    given = command("prlimit --as=1 gcc -O2 -I inc -c src/a.c -Xclang -v -Wall")
    flags = given.optional_flags()
    assert [given.words[f.start : f.stop] for f in flags] == [
        ["-O2"],
        ["-I", "inc"],
        ["-Xclang", "-v"],
        ["-Wall"],
    ]
    assert given.without(flags).words == ["prlimit", "--as=1", "gcc", "-c", "src/a.c"]


def test_an_unknown_program_keeps_its_flags():
    assert not command("./deploy --dry-run src/a.c").optional_flags()


@pytest.mark.parametrize(
    ("given", "message"), [("true -c b.c", "does not name"), ("no-such-cc src/a.c", "cannot run")]
)
def test_a_useless_command_is_refused(given, message):
    with pytest.raises(HangdocError, match=message):
        command(given).check()
