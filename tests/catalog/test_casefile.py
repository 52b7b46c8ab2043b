import codecs
import random

import pytest
from hangdoc.catalog.casefile import load_case
from hangdoc.errors import HangdocError
from hangdoc.model import Expectation

SAMPLE = """\
format = 1
description = "café"
kind = "nested-sync"
culprits = ["on_event"]
idle_s = 0.5
command = "{python} '{case}/my {variant}.py'"

[backends.host]

[backends.opencl]
outcome = "ok"
command = ["a b", "c"]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "case.toml").write_bytes(data)
        return load_case(tmp_path)

    return load


def test_a_back_end_inherits_the_defaults(load):
    recipe = load(SAMPLE).recipes["host"]
    words = ["{python}", "{case}/my {variant}.py"]
    assert recipe.commands == {"bug": words, "fixed": words}
    assert recipe.expected == Expectation("hang", "nested-sync", ["on_event"])
    assert recipe.idle_s == 0.5


def test_a_back_end_with_its_own_outcome_and_command_starts_afresh(load):
    recipe = load('fixed_command = "true"\n' + SAMPLE).recipes["opencl"]
    assert recipe.commands == {"bug": ["a b", "c"]}
    assert recipe.expected == Expectation("ok")


def test_a_command_alone_is_a_case_on_the_host(load):
    assert list(load('command = "sleep 9"').recipes) == ["host"]


def test_an_operator_inside_quotes_is_for_the_shell_that_gets_it(load):
    recipe = load("command = \"sh -c 'yes | head'\"").recipes["host"]
    assert recipe.commands["bug"] == ["sh", "-c", "yes | head"]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("nested-sync", "Nested-Sync").replace('"ok"', '"OK"'),
        SAMPLE.replace(".opencl", ".OpenCL").replace(".host", ".HOST"),
    ],
    ids=["bom", "utf-16", "crlf", "kind-case", "backend-case"],
)
def test_other_ways_to_save_it_mean_the_same(load, content):
    assert load(content) == load(SAMPLE)


FAULTS = {
    "": "command is missing",
    'command = "x': "not valid TOML",
    'format = 2\nnew_key = "x"': "newer",
    'format = "1"': "whole number",
    'comand = "x"': "Did you mean command?",
    'command = "x"\nkind = "nested-synk"': "Did you mean nested-sync?",
    'command = "x"\noutcome = "skipped"': "no outcome 'skipped'",
    'command = "x"\noutcome = "ok"\nkind = "slow"': "has no kind",
    'command = "x"\n[backends.cdua]': "Did you mean cuda?",
    'command = "x"\n[backends.host]\n[backends.Host]': "stands twice",
    'command = "x"\n[backends.host]\nidle = 1': "[backends.host]: there is no key 'idle'",
    'command = "x"\nbackends = ["host"]': "backends",
    'command = "x"\ntimeout_s = "2s"': "timeout_s",
    'command = "x"\ntimeout_s = 0': "timeout_s",
    'command = "x"\ntimeout_s = nan': "timeout_s",
    'command = "x"\nenv = { "A=B" = "c" }': "env",
    'command = "x"\nneeds = [{ get = "y" }]': "either a program or a module",
    'command = "x"\nbuild = [""]': "build step is missing",
    'command = "x \'y"': "cannot be split",
    'command = "x | y"': "no shell runs it",
    'command = "x\\u0000"': "command",
    "a = " + "[" * 100_000: "nest",
    "a." * 100_000 + "a = 1": "nest",
    "#" * 300_000: "larger than the limit",
}


@pytest.mark.parametrize("content", FAULTS, ids=FAULTS.values())
def test_a_fault_names_the_file_and_the_cause(load, tmp_path, content):
    with pytest.raises(HangdocError) as raised:
        load(content)
    assert str(raised.value).startswith(f"{tmp_path}/case.toml: ")
    assert FAULTS[content] in str(raised.value).removeprefix(str(tmp_path))


def test_a_damaged_file_loads_or_is_refused_by_name(load):
    chance, refusals = random.Random(1), []
    for _ in range(400):
        data = bytearray(SAMPLE.encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 9)] = chance.choices(b"[]{}\"'=.\n1a\\\xff", k=1)
        try:
            load(bytes(data))
        except HangdocError as error:
            refusals.append(str(error))
    assert refusals and all("case.toml: " in refusal for refusal in refusals)
