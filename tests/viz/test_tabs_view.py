import subprocess
import sys

from edutensor import viz
from tests.viz import models, programs
from tests.viz.legibility import labels

NAMES = ("graph", "placement", "conversions", "memory", "timeline")


def test_there_is_a_tab_for_each_view_and_one_for_a_models_gradients():
    assert tuple(viz.tabs(programs.two_devices())._pages()) == NAMES
    pages = viz.tabs(models.mlp_step())._pages()
    assert [make()._title for make in pages.values()] == [*NAMES, "gradients"]


def test_tabs_take_a_depth():
    assert " = Sequential" in labels(viz.tabs(models.mlp_step(), depth=0))


def test_a_view_that_declines_says_why_in_its_tab(monkeypatch):
    def decline(rec):
        raise ValueError("Too much to draw.")

    monkeypatch.setitem(vars(viz), "memory", decline)
    assert "Too much to draw." in viz.tabs(programs.diamond())._pages()["memory"]().text()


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
