import re
from html import unescape

import pytest

from edutensor.viz import View
from edutensor.viz.scene import Scene
from edutensor.viz.scene.blocks import Column, Deck, Meter, Panels, Row, Span, Table, Text
from edutensor.viz.scene.html import Markup
from edutensor.viz.scene.marks import Label
from tests.viz.legibility import assert_legible, labels

WORDS = "<b>encoder.layers.0.self_attn.out_proj</b> & more " * 8


class Shown(View):
    def __init__(self, *blocks):
        super().__init__("shown", ["One.", "Two.", "Three."])
        self.blocks = blocks

    def _draw(self):
        return Column(self.blocks)


@pytest.mark.parametrize(
    "block",
    [
        Text(Span(WORDS, hover='"><i>')),
        Table("lwr", [Row([WORDS, Meter(0.5, "#000000", hover="<i>"), ""])]),
        Panels([Column([Text(WORDS)], fill="#eeeeee"), Column([Scene(500, 20)])]),
    ],
    ids=["text", "table", "panels"],
)
def test_a_still_and_a_page_have_all_the_words_as_text(block):
    view = Shown(block)
    assert " ".join(labels(view)).split() == WORDS.split()
    assert_legible(view)
    page = Markup(3).of(block)
    assert "<b>" not in page and "<i>" not in page
    assert unescape(re.sub("<.*?>", "", page)).split() == WORDS.split()


def test_a_span_that_wraps_has_one_key():
    view = Shown(Text(Span(WORDS, key="#123456")))
    keys = [mark for mark in view._scene.marks if getattr(mark, "fill", None) == "#123456"]
    assert len(labels(view)) > 1 and len(keys) == 1


def test_what_is_inside_a_block_shows_only_while_the_block_does():
    drawing = Scene(100, 20)
    drawing.text(0, 10, "inner", steps=[0, 1])
    view = Shown(Deck([Column([drawing], steps=[1, 2]), Text("other", steps=0)]))
    assert [labels(view, step) for step in range(3)] == [["other"], ["inner"], []]
    assert drawing.marks[0].shown.at(0)  # which the page still needs as it was


def test_panels_go_on_in_a_new_row_and_a_wide_drawing_widens_the_still():
    view = Shown(Panels([Column([Text(name)], width=400) for name in "abc"]))
    a, b, c = (mark for mark in view._scene.marks if isinstance(mark, Label))
    assert a.y == b.y < c.y and a.x == c.x < b.x
    assert Shown(Panels([Column([Scene(2000, 10)])]))._scene.width > 2000
