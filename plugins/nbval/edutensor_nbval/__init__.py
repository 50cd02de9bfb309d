"""A pytest plugin that has nbval compare a view by its text, and not by its page.

The page holds measured times and the player's source, which differ between runs and versions. Any
other HTML is still compared. pytest loads this at every start, so it imports nothing of edutensor.
"""

import re
from typing import Any


def _without_page(output: Any) -> Any:
    data = output.get("data", {})
    if not data.get("text/html", "").startswith('<div class="edutensor-view">'):
        return output
    return type(output)(output, data={key: x for key, x in data.items() if key != "text/html"})


def _without_cell_numbers(output: Any) -> Any:
    """nbval does not count cells as Jupyter does. A number's width also pads a table."""
    data = output.get("data", {})
    text, count = re.subn(r"\bcell \[\d+\]", "cell", data.get("text/plain", ""))
    if not count:
        return output
    return type(output)(output, data=data | {"text/plain": re.sub(" +", " ", text)})


def pytest_itemcollected(item: Any) -> None:
    if type(item).__module__ != "nbval.plugin":
        return
    compare = item.compare_outputs

    def compare_outputs(test: Any, ref: Any, *rest: Any, **more: Any) -> Any:
        both = ([_without_cell_numbers(_without_page(x)) for x in each] for each in (test, ref))
        return compare(*both, *rest, **more)

    item.compare_outputs = compare_outputs
