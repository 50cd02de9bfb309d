"""A pytest plugin that has nbval compare a view by its text, and not by its page.

The page holds measured times and the player's source, which differ between runs and versions. Any
other HTML is still compared. pytest loads this at every start, so it imports nothing of edutensor.
"""

import re
from functools import partial
from typing import Any


def _without_page(output: Any) -> Any:
    data = output.get("data", {})
    if not data.get("text/html", "").startswith('<div class="edutensor-view">'):
        return output
    return type(output)(output, data={key: x for key, x in data.items() if key != "text/html"})


def _without_cell_numbers(output: Any) -> Any:
    """A cell's number depends on what ran before it. Its width also pads a table."""
    data = output.get("data", {})
    text, count = re.subn(r"\bcell \[\d+\]", "cell", data.get("text/plain", ""))
    if not count:
        return output
    return type(output)(output, data=data | {"text/plain": re.sub(" +", " ", text)})


def _is_nbval_cell(item: Any) -> bool:
    return type(item).__module__ == "nbval.plugin"


def pytest_runtest_call(item: Any) -> None:
    """Keep IPython's history, as Jupyter does and nbval does not. Lesson 11 reads it from `In`."""
    if _is_nbval_cell(item) and any("edutensor" in cell.source for cell in item.parent.nb.cells):
        kernel = item.parent.kernel
        kernel.execute_cell_input = partial(kernel.kc.execute, stop_on_error=False)


def pytest_itemcollected(item: Any) -> None:
    if not _is_nbval_cell(item):
        return
    compare = item.compare_outputs

    def compare_outputs(test: Any, ref: Any, *rest: Any, **more: Any) -> Any:
        both = ([_without_cell_numbers(_without_page(x)) for x in each] for each in (test, ref))
        return compare(*both, *rest, **more)

    item.compare_outputs = compare_outputs
