"""A pytest plugin that has nbval compare a view by its text, and not by its page.

The page holds measured times and the player's source, which differ between runs and versions. Any
other HTML is still compared. pytest loads this at every start, so it imports nothing of edutensor.
"""

from typing import Any


def _without_page(output: Any) -> Any:
    data = output.get("data", {})
    if not data.get("text/html", "").startswith('<div class="edutensor-view">'):
        return output
    return type(output)(output, data={key: x for key, x in data.items() if key != "text/html"})


def pytest_itemcollected(item: Any) -> None:
    if type(item).__module__ != "nbval.plugin":
        return
    compare = item.compare_outputs

    def compare_outputs(test: Any, ref: Any, *rest: Any, **more: Any) -> Any:
        return compare([*map(_without_page, test)], [*map(_without_page, ref)], *rest, **more)

    item.compare_outputs = compare_outputs
