"""The source is a textbook: a search for a class must find one class, and a view one folder."""

import ast
from collections import defaultdict
from pathlib import Path

from edutensor import viz

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for package in [ROOT / "edutensor", *ROOT.glob("plugins/*/edutensor_*")]:
        for path in package.rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert {"Tensor", "Arena"} <= places.keys()
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_each_view_has_a_folder_that_does_not_hide_its_function():
    folder = Path(viz.__file__).parent
    assert {path.name for path in folder.glob("*.py")} == {"__init__.py", "notebook.py"}
    packages = {path.parent.name for path in folder.glob("*/__init__.py")}
    assert packages.isdisjoint(viz.__all__)
    homes = [getattr(viz, name).__module__.split(".")[2] for name in viz.__all__]
    assert len(set(homes)) == len(homes)
