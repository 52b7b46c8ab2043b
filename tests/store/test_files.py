import codecs
import gzip
import os
from pathlib import Path

import pytest
from hangdoc.errors import HangdocError
from hangdoc.store import read_text, user_cache, write_atomic, write_output


@pytest.mark.parametrize(
    "data",
    [
        "é\nb\n".encode(),
        "é\r\nb\r\n".encode("utf-8-sig"),
        "é\rb\r".encode(),
        "é\r\nb\r\n".encode("utf-16"),
        codecs.BOM_UTF16_BE + "é\nb\n".encode("utf-16-be"),
        "é\nb\n".encode("utf-32"),
        gzip.compress("é\nb\n".encode("utf-8-sig"), mtime=0),
    ],
    ids=["plain", "bom-crlf", "cr", "utf-16", "utf-16-be", "utf-32", "gzip"],
)
def test_every_way_to_save_a_text_reads_the_same(tmp_path, data):
    (path := tmp_path / "déjà vu.txt").write_bytes(data)
    assert read_text(path, 100) == "é\nb\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\n\xe9\n", "line 2 is not valid UTF-8"),
        (b"x" * 1001, "larger than the limit of 1000 bytes"),
        (gzip.compress(b"x" * 100_000, mtime=0), "larger than the limit"),
        (gzip.compress(b"abc", mtime=0)[:-6], "damaged or cut short"),
    ],
    ids=["latin-1", "large", "unpacks-large", "cut-gzip"],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, data, cause):
    (path := tmp_path / "input").write_bytes(data)
    with pytest.raises(HangdocError, match=f"input: .*{cause}"):
        read_text(path, 1000)


def test_special_files_neither_block_nor_fill_memory(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    assert read_text(fifo, 10) == ""
    with pytest.raises(HangdocError, match="is a device"):
        read_text(Path("/dev/zero"), 10)
    with pytest.raises(HangdocError, match="Is a directory"):
        read_text(tmp_path, 1 << 20)


def test_a_write_goes_through_a_link_and_keeps_the_mode(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "link").symlink_to(target)
    write_atomic(link, b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def interrupt(_descriptor):
        raise KeyboardInterrupt

    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomic(path, b"new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_a_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(str(fifo), b"data")
        assert reader.read() == b"data"


def test_a_target_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HangdocError, match="file/report: cannot be written"):
        write_output(str(tmp_path / "file" / "report"), b"")


def test_the_cache_ignores_a_relative_setting(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert user_cache() == Path("/home/user/.cache/hangdoc")
    monkeypatch.setenv("XDG_CACHE_HOME", "/cache")
    assert user_cache() == Path("/cache/hangdoc")
