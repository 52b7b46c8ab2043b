import io

import pytest
from hangdoc.model import Expectation
from hangdoc.report.stacks import fold
from hangdoc.report.terminal import print_result, print_run
from hangdoc.report.text import describe
from msgspec.structs import replace
from sample_runs import HOSTILE, NOISE, as_expected, hang, ok, own, run_of, skipped


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(result, file=None, **options):
    print_result(result, file := file or io.StringIO(), **options)
    return file.getvalue()


def test_the_sentence_comes_first_and_stacks_only_on_request():
    heading, *rest = printed(hang(backend=None, variant=None)).splitlines()
    assert " ".join(heading.split()) == "lock-inversion (likely) after 1.2 s, GPU idle"
    assert rest == [
        "  worker-0 waits for lock_1.",
        "  worker-1 waits for lock_0.",
        "  Look at: step_0 (train.py:10), step_1 (train.py:11)",
        "Fix: take the locks in one order.",
    ]
    assert describe(hang().diagnosis).splitlines() == ["lock-inversion (likely)", *rest]


def test_a_thousand_equal_threads_print_as_one_stack():
    text = printed(hang(victims=1000), stacks=True)
    assert text.count("serve (train.py:5)") == 1
    assert "and 997 more" in text
    assert "6 frames in libc.so.6" in text


def test_folding_keeps_the_users_frame_and_what_it_called():
    library = replace(own("acquire", 1), file="/usr/lib/python3.12/threading.py")
    frames = [*NOISE, library, *NOISE, own("work", 3), *NOISE]
    stretches = fold(frames)
    assert [frame for stretch in stretches for frame in stretch.frames] == frames
    shown = [f.function for stretch in stretches if not stretch.folded for f in stretch.frames]
    assert shown == ["libc_call_0", "acquire", "work"]


def test_a_surprise_says_what_was_expected_and_shows_the_output():
    result = ok(outcome="failed", exit_status=3, output_tail="\x1b[31mno such file\x1b[0m\r\n")
    text = printed(replace(result, expected=Expectation("ok"), as_expected=False, caveat="a model"))
    for part in ("failed with status 3", "expected ok", "| no such file\n", "Caveat: a model"):
        assert part in text


def test_a_run_ends_with_its_tally():
    print_run(run_of(as_expected(hang()), skipped()), file := io.StringIO())
    assert "no GPU was found" in file.getvalue()
    assert file.getvalue().endswith("2 results: 1 hang, 1 skipped; none unexpected\n")


@pytest.mark.parametrize("file", [io.StringIO, Terminal])
def test_a_programs_text_controls_neither_terminal_nor_ci_runner(file, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    text = printed(hang(text=HOSTILE), file(), stacks=True)
    assert "[red]x[/red]" in text
    assert "\\x1b[2J\\x1b]0;title\\x07\\x9b\\x00\\u202e\\xff" in text
    assert not any(raw in text for raw in ("\x1b[2J", "\x07", "\x00", "\r", "##["))
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert ("\x1b[" in text) == (file is Terminal)


def test_any_name_prints_under_any_locale():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_result(hang("café"), file)
    assert file.buffer.getvalue().startswith(b"caf\\xe9 [host, bug]")
