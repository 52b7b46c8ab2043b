import pytest
from hangdoc.catalog.placeholders import escape, fill
from hangdoc.errors import HangdocError
from hypothesis import given, settings
from hypothesis import strategies as st

VALUES = {"cc": ["ccache", "gcc"], "case": ["/my {cc} folder"]}


def test_a_whole_word_may_become_several_and_a_value_is_not_filled_again():
    filled = fill(["{cc}", "CC={cc}", "{case}/a.c"], VALUES, "")
    assert filled == ["ccache", "gcc", "CC=ccache gcc", "/my {cc} folder/a.c"]


def test_other_braces_are_plain_text():
    words = ["{}", "${home}", "{print $1}", "{'a': 1}"]
    assert fill(words, VALUES, "") == words


def test_a_typo_suggests_the_nearest_and_the_escape():
    with pytest.raises(HangdocError, match=r"Did you mean case\?.*\{\{cas\}\}"):
        fill(["{cas}"], VALUES, "")


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(["{", "}", "$", "cc", "x", " "])).map("".join))
def test_an_escaped_word_comes_back_as_it_was(word):
    assert fill([escape(word)], VALUES, "") == [word]
