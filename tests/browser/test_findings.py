"""The list of findings in a saved page, and the places that it leads to."""

from functools import cache

import pytest

from edutensor import viz
from tests.browser.screen import faults, sentence
from tests.viz import mistakes, programs

pytestmark = pytest.mark.slow


@cache
def everything():
    return viz.tabs(mistakes.everything())


def open_tab(page):
    return page.get_by_role("tab", selected=True)


def entry(page, words):
    return page.get_by_role("link").filter(has_text=words).first


@pytest.mark.parametrize("width", [390, 1280])
def test_each_finding_leads_to_its_tab_step_and_mark(visit, expect, width):
    page = visit(everything(), width)
    expect(open_tab(page)).to_have_text("findings")
    assert faults(page) == []
    for title, tab, words, mark, marked in [
        (
            "NaN",
            "graph",
            "NaN first appears",
            "#frame:has(.chosen[aria-label^=spread])",
            "first NaN",
        ),
        ("Dead layer", "gradients", "exactly 0", ".pointed", "Linear (0)"),
        ("Leak", "memory", "kept.append", ".pointed", "sim:0"),
        ("Stall", "timeline", "to read a number", "#inspector", "row.sum().item()"),
        ("Repeated upload", "conversions", "x goes from cpu", ".pointed", "model(x.to(DEVICE))"),
        ("Hidden float64", "conversions", "float32 to float64", ".pointed", "spread +"),
    ]:
        page.get_by_role("tab", name="findings").click()
        entry(page, title).click()
        expect(open_tab(page)).to_have_text(tab)
        expect(sentence(page)).to_contain_text(words)
        expect(page.locator(mark)).to_contain_text(marked)
        expect(page.locator(mark)).to_be_in_viewport()
        expect(sentence(page)).to_be_in_viewport()
    assert page.locator("td.r .mono:visible").first.bounding_box()["height"] < 25  # "nan", unbroken
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".pointed")).to_have_count(0)


def test_enter_goes_into_the_modules_down_to_a_weight_with_nan(visit, expect):
    page = visit(viz.tabs(mistakes.nan_weight()))
    entry(page, "NaN").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#trail")).to_contain_text("blocks.1.mlp.2")
    expect(page.locator(".chosen")).to_have_attribute("aria-label", "blocks.1.mlp.2.weight")
    expect(page.locator("#inspector")).to_contain_text("1 NaN of")


def test_a_search_finds_nan_that_begins_after_the_graph_has_stopped(visit, expect):
    view = viz.tabs(mistakes.log_of_zero(steps=30, at=28))
    assert "The picture stops here" in view.text()
    page = visit(view)
    page.get_by_role("tab", name="memory").click()
    page.get_by_role("searchbox").fill("nan")
    page.keyboard.press("Enter")
    expect(sentence(page)).to_contain_text("This is where NaN first appears")
    expect(page.locator("#trail")).to_contain_text("Around line")
    expect(page.locator(".chosen")).to_be_in_viewport()


def test_the_graph_opens_with_nothing_to_report_or_at_a_chosen_step(visit, expect):
    page = visit(viz.tabs(programs.diamond()))
    expect(open_tab(page)).to_have_text("graph")
    expect(page.get_by_role("tab", name="findings")).to_have_count(0)
    page = visit(everything().at(2))
    expect(open_tab(page)).to_have_text("graph")
    expect(sentence(page)).to_contain_text("Step 3 of")
