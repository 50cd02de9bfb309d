"""Exploring a timeline in a saved page."""

import pytest

import edutensor as et
from edutensor import viz
from tests.browser.screen import faults, press, sentence

pytestmark = pytest.mark.slow


def thousand(rounds=500):
    x = et.ones(256, 256, device="sim:0")
    et.synchronize("sim:0")
    with et.record(values=False) as rec:
        for _ in range(rounds):
            y = x.tanh()
            y.exp()
    return rec


def names(page):
    return page.locator(".lanes text.bar")


def axis(page):
    return page.locator(".lanes text:not(.bar)").all_text_contents()


def test_zooming_stretches_time_alone_until_a_thousand_kernels_can_be_read(visit, expect):
    page = visit(viz.timeline(thousand()))
    lanes, whole = page.locator(".lanes"), axis(page)
    before = lanes.bounding_box()
    expect(names(page)).to_have_count(0)
    for _ in range(7):
        press(page, "Zoom in")
    assert {"tanh", "exp"} <= set(names(page).all_text_contents())
    assert lanes.bounding_box() == before
    assert faults(page) == []

    middle = axis(page)
    page.mouse.move(before["x"] + 900, before["y"] + 50)
    page.mouse.down()
    page.mouse.move(before["x"] + 200, before["y"] + 50, steps=3)
    page.mouse.up()
    assert axis(page) != middle
    expect(page.get_by_role("complementary")).to_be_hidden()  # a drag is no click
    press(page, "First")
    assert "0" in axis(page)  # the axis follows the step
    press(page, "Fit")
    assert axis(page) == whole


def test_the_wheel_zooms_at_the_pointer_and_a_click_gives_a_bars_line_and_bytes(visit, expect):
    page = visit(viz.timeline(thousand(5)))
    bar = names(page).filter(has_text="exp").nth(1).bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + 5)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")
    expect(names(page).filter(has_text="exp")).to_have_count(1)
    page.mouse.down()
    page.mouse.up()
    details = page.get_by_role("complementary", name="Details")
    for words in (
        "kernel: exp",
        "y.exp()",
        "reads 256 KiB, and writes 256 KiB: float32 (256, 256)",
    ):
        expect(details).to_contain_text(words)
    expect(sentence(page)).to_contain_text("Step 11 of 11")
    press(page, "Later")
    expect(details).to_contain_text("y = x.tanh()")
    press(page, "Step 5")
    expect(sentence(page)).to_contain_text("the host puts tanh")


def test_two_timelines_that_are_compared_share_a_scale(visit):
    page = visit(viz.compare(thousand(2), thousand(4)))
    for _ in range(2):
        boxes = [each.bounding_box() for each in names(page).filter(has_text="exp").all()]
        rows = [
            [box["x"] for box in boxes if box["y"] == y] for y in sorted({b["y"] for b in boxes})
        ]
        assert rows[0] == pytest.approx(rows[1][: len(rows[0])], abs=1)
        assert len(rows[0]) < len(rows[1])
        press(page, "Zoom in")
        page.keyboard.press("a")
        page.keyboard.press("d")
