import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hangdoc.catalog.cache import cached_folder, content_key
from hangdoc.errors import HangdocError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_key_follows_content_and_not_dates(tmp_path):
    source = tmp_path / "a.c"
    keys = []
    for text in ("one", "two", "one"):
        source.write_text(text)
        keys.append(content_key(["cc"], [tmp_path]))
    assert keys[0] == keys[2] != keys[1]
    assert content_key(["cc", "-O2"], [tmp_path]) != keys[2]


def test_many_at_once_fill_it_once():
    together, fills = threading.Barrier(8), []

    def fill(folder):
        fills.append(folder)
        (folder / "made").write_text("whole")

    def use(_):
        together.wait()
        return (cached_folder("build", "key", fill) / "made").read_text()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(8))) == {"whole"}
    assert len(fills) == 1


def test_what_a_failure_left_is_never_used():
    def fail(folder):
        (folder / "half").touch()
        raise HangdocError("no")

    with pytest.raises(HangdocError):
        cached_folder("build", "key", fail)
    assert not (cached_folder("build", "key", lambda folder: None) / "half").exists()


def test_a_cache_that_cannot_be_written_says_what_to_set(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(HangdocError, match="XDG_CACHE_HOME"):
        cached_folder("build", "key", lambda folder: None)
