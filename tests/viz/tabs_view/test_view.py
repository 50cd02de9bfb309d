import subprocess
import sys

from edutensor import viz
from edutensor.viz.player.widget import Player
from tests.viz import programs

NAMES = ("graph", "placement", "conversions", "memory", "timeline")


def test_every_tab_opens_and_the_end_is_the_end_of_each():
    view = viz.tabs(programs.two_devices())
    player = Player(view._pages(), view.steps - 1, 1000)
    assert player.tabs.options == NAMES
    for name in NAMES[::-1]:
        player.tabs.value = name
        assert player.display.view._title == name
        assert player.slider.value == player.slider.max == player.display.view.steps - 1


def test_a_view_that_declines_says_why_in_its_tab(monkeypatch):
    def decline(rec):
        raise ValueError("Too much to draw.")

    monkeypatch.setitem(vars(viz), "memory", decline)
    player = Player(viz.tabs(programs.diamond())._pages(), 0, 1000)
    player.tabs.value = "memory"
    assert "Too much to draw." in player.cue.value


def test_the_magic_is_there_after_a_plain_import_that_loads_no_drawing_library(tmp_path):
    program = (
        "import sys, edutensor; assert get_ipython().find_cell_magic('edutensor');"
        "assert not {'matplotlib', 'ipywidgets'} & set(sys.modules)"
    )
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", program]
    subprocess.run(command, check=True)


def test_every_view_is_listed_and_can_be_reached():
    assert sorted(viz.__all__) == dir(viz)
    assert all(getattr(viz, name).__doc__ for name in viz.__all__)
