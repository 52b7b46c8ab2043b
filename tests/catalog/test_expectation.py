import pytest
from hangdoc.catalog.expectation import is_as_expected
from hangdoc.model import Diagnosis, Expectation, Frame, Result


def hang_in(function, expected):
    diagnosis = Diagnosis("nested-sync", "likely", "", [Frame(function, "a.c", 1)], [], "", "")
    return Result("case", "host", "bug", "hang", 1.0, diagnosis, expected=expected)


@pytest.mark.parametrize("function", ["on_done", "Cache.on_done", "app::on_done(int)", "on_done.0"])
def test_a_culprit_matches_however_it_is_qualified(function):
    assert is_as_expected(hang_in(function, Expectation("hang", None, ["other", "on_done"])))


@pytest.mark.parametrize(
    "expected",
    [
        Expectation("ok"),
        Expectation("hang", "lock-inversion"),
        Expectation("hang", "nested-sync", ["done"]),
        Expectation("hang", "nested-sync", ["on"]),
    ],
)
def test_another_outcome_kind_or_culprit_is_unexpected(expected):
    assert is_as_expected(hang_in("on_done", expected)) is False


def test_a_kind_needs_a_diagnosis():
    result = Result("case", "host", "bug", "failed", 1.0, None, expected=Expectation("failed"))
    assert is_as_expected(result)
    result.expected.kind = "unsupported-feature"
    assert not is_as_expected(result)
