from html.parser import HTMLParser

from hangdoc.gate import Baseline, compare, updated
from hangdoc.model import Machine
from hangdoc.report.html import render_page
from msgspec.structs import replace
from sample_runs import HOSTILE, as_expected, hang, ok, run_of, skipped


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return {value for name, value in self.attributes if name == attribute}


def test_a_hang_is_told_in_full():
    page = Page(render_page(run_of(replace(as_expected(hang()), caveat="a model"), skipped())))
    parts = ["worker-0 waits for lock_1.", "source line 10", "take the locks", "+new line"]
    parts += ["6 frames in libc.so.6", "GPU, peak 100%", "epoch 3", "3.12.1", "no GPU was found"]
    assert [part for part in parts if part not in page.text] == []
    assert page.text.count("a model") == 2


def test_every_link_stays_on_the_page():
    page = Page(render_page(run_of(hang(victims=5), hang("other"))))
    assert len(page.values("href")) == 7
    assert page.values("href") <= {f"#{anchor}" for anchor in page.values("id")}
    assert not page.values("src")


def test_changes_against_the_baseline_are_shown():
    baseline = updated(Baseline(1, []), run_of(ok(), ok("gone")))
    run = run_of(hang(variant="fixed"))
    text = Page(render_page(run, compare(baseline, run))).text
    assert "regression: case [host, fixed]: a new hang" in text
    assert "vanished: gone [host, fixed]" in text


def test_a_programs_text_stays_text():
    run = run_of(hang(text=HOSTILE), ok(HOSTILE, HOSTILE, outcome="failed", reason=HOSTILE))
    run.machine = Machine(HOSTILE, {HOSTILE: HOSTILE})
    source = render_page(run, compare(Baseline(1, []), run))
    page = Page(source.encode().decode())
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
    assert not page.values("onerror")
    assert "<script>alert(1)</script>" in page.text
    assert not any(character in source for character in "\x00\x1b\u202e")


def test_repeats_of_one_hang_make_one_section():
    page = Page(render_page(run_of(*[hang()] * 20, hang(signature="other"))))
    assert page.tags.count("article") == 2
    assert "the same in 20 attempts" in page.text


def test_a_count_from_an_abridged_graph_is_marked_as_a_lower_bound():
    few = hang(victims=10).diagnosis
    assert "and 9 more" in render_page(run_of(hang(victims=10)))
    assert "and 9+ more" in render_page(run_of(replace(hang(victims=50), diagnosis=few)))


def test_the_page_is_bounded_and_says_what_it_left_out():
    ranks = replace(hang("job"), snapshots=hang().snapshots * 5000)
    tests = [ok(f"test_{n}", "pytest", None) for n in range(5000)]
    source = render_page(run_of(*tests, ranks, hang("wide", ring=3000)))
    assert len(source) < 4_000_000
    for part in ("4,702 more cases", "in 5,000 processes", "2,000 more stacks"):
        assert part in source
