"""The page "Coming from PyTorch", to which errors point, lists exactly the names that there are."""

import importlib
import re
from pathlib import Path

import pytest

import edutensor as et

PAGE = (Path(__file__).parents[2] / "docs" / "coming-from-pytorch.md").read_text(encoding="utf-8")


def rows(heading):
    """The table under a heading: the first cell of each row, and the names in the second."""
    section = PAGE.split(f"### {heading}\n")[1].split("\n#")[0]
    return [(area, names.split()) for area, names in re.findall(r"\| (.*) \| `(.*)` \|", section)]


def listed(*headings, ours=None):
    return {
        name
        for heading in headings
        for area, names in rows(heading)
        for name in names
        if ours in (None, area.startswith("not in PyTorch"))
    }


METHODS = ("Both functions and methods", "Methods and attributes of a tensor")
FUNCTIONS = ("Both functions and methods", "Functions, classes and constants")


def test_the_page_lists_every_method():
    assert listed(*METHODS) == {name for name in dir(et.Tensor) if name[0] != "_"}


def test_the_page_lists_every_top_level_name():
    assert listed(*FUNCTIONS) == set(et.__all__)


@pytest.mark.parametrize(("module", "names"), rows("In modules"))
def test_the_page_lists_every_name_of_a_module(module, names):
    assert set(names) == set(importlib.import_module(f"edutensor.{module.strip('`')}").__all__)


def test_what_the_page_gives_as_pytorchs_is_in_pytorch():
    torch = pytest.importorskip("torch")
    assert listed(*METHODS, ours=False) <= set(dir(torch.Tensor))
    assert listed(*FUNCTIONS, ours=False) <= set(dir(torch))
    assert not listed(*METHODS, ours=True) & set(dir(torch.Tensor))
