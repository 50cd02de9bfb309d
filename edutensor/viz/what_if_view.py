"""Controls that call a function again, above the view that it returns.

The controls are ipywidgets, and need the kernel. The view is an output of its own, so the latest
one stays in a notebook that is saved.
"""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from edutensor import viz
from edutensor.recording.core import Recording
from edutensor.viz.player import View
from edutensor.viz.player.output import widget_form, wrapped


def what_if(function: Callable[..., Any], /, **choices: Sequence[Any]) -> "WhatIf":
    """Show `function(**chosen)`, with a row of buttons for each argument. The first is the start.

    The function returns a view or a recording: `viz.what_if(run, device=["cpu", "sim:0"])`.
    """
    return WhatIf(function, choices)


class WhatIf:
    """What `viz.what_if` returns. It shows itself as a cell's last expression."""

    def __init__(self, function: Callable[..., Any], choices: dict[str, Sequence[Any]]) -> None:
        if not callable(function):
            raise TypeError("what_if takes a function that it can call again: run, not run().")
        for name, values in choices.items():
            if not isinstance(values, list | tuple | range) or not values:
                raise TypeError(
                    f"{name} needs a list of values to choose from, not {values!r:.60}."
                )
        self._function, self._choices = function, choices
        self._first = self._view(dict.fromkeys(choices, 0))

    def _view(self, picks: dict[str, int]) -> View:
        result = self._function(**{name: self._choices[name][at] for name, at in picks.items()})
        if not isinstance(result, View | Recording):
            raise TypeError(
                f"The function must return a view or a recording, not {type(result).__name__}. "
                "End it with, for instance, `return viz.graph(rec)`."
            )
        return viz.tabs(result) if isinstance(result, Recording) else result

    def __repr__(self) -> str:
        return repr(self._first)

    def _ipython_display_(self) -> None:
        import ipywidgets
        from IPython import display as ipython

        rows = {
            name: ipywidgets.ToggleButtons(
                options=[(str(value), at) for at, value in enumerate(values)],
                description=name,
                style={"button_width": "auto", "description_width": "auto"},
            )
            for name, values in self._choices.items()
        }
        self._controls = ipywidgets.HBox(list(rows.values()), layout={"flex_flow": "row wrap"})
        words = {"text/plain": f"Run this cell for buttons that change {' and '.join(rows)}."}
        display: Any = ipython.display
        display(words | widget_form(self._controls), raw=True)
        handle = display(self._first, display_id=True)

        def run_again(_: object) -> None:
            try:
                handle.update(self._view({name: row.index for name, row in rows.items()}))
            except Exception as error:  # ipywidgets would only log it
                text = f"{type(error).__name__}: {error}"
                html = wrapped(f'<pre style="white-space:pre-wrap">{escape(text)}</pre>')
                handle.update({"text/plain": text, "text/html": html}, raw=True)

        for row in rows.values():
            row.observe(run_again, "index")
