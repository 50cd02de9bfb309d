import pytest
from matplotlib.text import Text

from edutensor.viz import View
from edutensor.viz.scene import Scene, fit, measure, wrap
from edutensor.viz.scene.figures import to_figure
from tests.viz.legibility import assert_legible


class Drawn(View):
    def __init__(self, *texts):
        super().__init__("drawn", ["One.", "Two.", "Three."])
        self.texts = texts

    def _draw(self):
        scene = Scene(200, 100)
        for x, options in self.texts:
            scene.text(x, 50, "label", **options)
        return scene


def test_steps_may_be_any_collection():
    scene = Scene()
    scene.arrow([(0, 0), (20, 20)], steps=(step for step in (5, 1, 2, 2)))
    assert [mark.shown.runs for mark in scene.marks] == [(range(1, 3), range(5, 6))] * 2


@pytest.mark.parametrize("style", [{}, {"bold": True}, {"mono": True}])
def test_measures_agree_with_matplotlibs(style):
    scene = Scene()
    width = scene.text(10, 50, "hidden.bias (32, 64) float32", size=28, **style)
    figure = to_figure(scene)
    drawn = figure.findobj(Text)[0].get_window_extent().width * 72 / figure.dpi
    assert drawn == pytest.approx(width, rel=0.03)


def test_text_that_is_cut_short_fits_and_shows_whole_on_hover():
    scene = Scene()
    assert scene.text(0, 10, "a very long variable name", width=80) <= 80
    assert scene.marks[0].text.endswith("…")
    assert scene.marks[0].shown.hover == "a very long variable name"
    assert fit("short", measure("short")) == "short"


def test_wrapping_loses_nothing_and_breaks_long_words():
    text = "the gradient of " + "w" * 40 + " arrives"
    lines = wrap(text, 120)
    assert max(map(measure, lines)) <= 120
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_a_size_and_a_shape_stay_on_one_line():
    assert wrap("with about 18.8 KiB in", measure("with about 18.8 K")) == [
        "with about",
        "18.8 KiB in",
    ]
    assert wrap("of shape (12, 34)", measure("of shape (12, 3")) == ["of shape", "(12, 34)"]


def test_labels_may_share_a_place_at_different_steps():
    assert_legible(Drawn((10, {"steps": 0}), (10, {"steps": [1, 2]})))


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ([(10, {"steps": [0, 1]}), (30, {"steps": [1, 2]})], "at step 1"),
        ([(190, {})], "outside"),
        ([(10, {"size": 9})], "too small"),
    ],
)
def test_the_legibility_check_catches_what_cannot_be_read(texts, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_legible(Drawn(*texts))
