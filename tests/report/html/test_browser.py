"""The page in headless Chromium."""

import shutil

import pytest
from hangdoc.report.html import render_page
from sample_runs import HOSTILE, hang, ok, run_of

pytestmark = pytest.mark.runtimes


@pytest.fixture(scope="module")
def browser():
    driver = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with driver.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, tmp_path):
    """Any script error, dialog, blocked resource or further request fails the test."""
    run = run_of(hang("crowd", victims=998), hang("odd", text=HOSTILE), ok("quiet"))
    (path := tmp_path / "report.html").write_text(render_page(run), encoding="utf-8")
    page = browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="light")
    events = []
    for name in ("console", "pageerror", "dialog", "request"):
        page.on(name, lambda event, name=name: events.append((name, str(event))))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert [name for name, _ in events] == ["request"], events


def style(locator, name):
    return locator.first.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def test_the_cycle_is_marked_and_an_inferred_edge_is_dashed(page):
    assert style(page.locator(".arrow.inferred"), "strokeDasharray") != "none"
    assert style(page.locator(".arrow:not(.inferred)"), "strokeDasharray") == "none"
    assert style(page.locator(".arrow.cycle"), "stroke") != style(
        page.locator(".arrow:not(.cycle)"), "stroke"
    )


def test_clicking_a_node_opens_its_stack_with_the_noise_folded(page):
    assert page.locator(".frame:visible").count() == 0
    page.locator("#r1 .node", has_text="and 997 more").click()
    assert page.locator(".frame.own:visible").all_text_contents() == ["pythonserve train.py:5"]
    assert page.locator(".frame:visible").count() == 3


def test_search_finds_one_thread_of_a_thousand(page):
    page.keyboard.press("/")
    page.keyboard.type("Worker-777")
    assert page.locator("#matrix tbody tr:visible th").all_inner_texts() == ["crowd"]
    assert "serve" in page.locator(".stack:visible").inner_text()
    page.keyboard.press("Escape")
    assert page.locator("#matrix tbody tr:visible").count() == 3


def test_the_keyboard_alone_reaches_a_stack(page):
    for key in ("j", "j", "k", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "worker-0" in page.locator("#r1 .stack[open] > summary:focus").inner_text()


def test_the_theme_follows_the_system_until_it_is_switched(page):
    light = style(page.locator("body"), "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page.locator("body"), "backgroundColor") != light
    page.get_by_role("button", name="Light or dark").click()
    assert style(page.locator("body"), "backgroundColor") == light


@pytest.mark.parametrize("width", [1280, 400])
def test_a_thousand_threads_fit_the_window(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#r1 .stack").count() == 3
