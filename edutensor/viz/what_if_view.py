"""Controls that call a function again, above the view that it returns.

The controls are ipywidgets, and need the kernel. The view is an output of its own, so the latest
one stays in a notebook that is saved, under a line that says which choice it shows.
"""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from html import escape
from typing import Any

from edutensor import viz
from edutensor.recording.core import Recording
from edutensor.viz.player import View
from edutensor.viz.player.output import widget_form, wrapped

# In a notebook that is opened again, JupyterLab puts "model not found" in the place of the buttons.
_LOST = (
    ".jp-OutputArea-child:has(+ * .edutensor-choice) > .jupyter-widgets.jp-OutputArea-output"
    ":not(:has(*))"
)
_NO_KERNEL = (
    f"<style>{_LOST} {{font-size: 0}} {_LOST}::after "
    '{font-size: 13px; content: "Run this cell for buttons that change the choice."}</style>'
)


def what_if(function: Callable[..., Any], /, **choices: Sequence[Any]) -> "WhatIf":
    """Show `function(**chosen)`, with a row of buttons for each argument. The first is the start.

    The function returns a view or a recording: `viz.what_if(run, device=["cpu", "sim:0"])`.
    """
    return WhatIf(function, choices)


class _Printed:
    """What one call of the function prints."""

    def __init__(self) -> None:
        self.out, self.err = io.StringIO(), io.StringIO()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        with redirect_stdout(self.out), redirect_stderr(self.err):
            yield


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
        self._printed = _Printed()
        # In a notebook, what the function prints goes with its view, and is replaced with it.
        ipython = sys.modules.get("IPython")
        in_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
        try:
            with self._printed.collecting() if in_notebook else nullcontext():
                self._first = self._view(dict.fromkeys(choices, 0))
        except BaseException:
            sys.stdout.write(self._printed.out.getvalue())
            sys.stderr.write(self._printed.err.getvalue())
            raise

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
        picks = dict.fromkeys(rows, 0)
        caption = display(self._caption(picks, self._printed), raw=True, display_id=True)
        series = self._controls.model_id
        picture = display(_InSeries(self._first, series), display_id=True)

        def run_again(_: object) -> None:
            picks, printed = {name: row.index for name, row in rows.items()}, _Printed()
            try:
                with printed.collecting():
                    view = self._view(picks)
                picture.update(_InSeries(view, series))
            except Exception as error:  # ipywidgets would only log it
                text = f"{type(error).__name__}: {error}"
                picture.update({"text/plain": text, "text/html": wrapped(_pre(text))}, raw=True)
            caption.update(self._caption(picks, printed), raw=True)

        for row in rows.values():
            row.observe(run_again, "index")

    def _caption(self, picks: dict[str, int], printed: _Printed) -> dict[str, str]:
        """Which choice is pictured, and what it printed. A saved notebook keeps this."""
        chosen = ", ".join(f"{name} = {self._choices[name][at]}" for name, at in picks.items())
        text = f"With {chosen}:\n{printed.out.getvalue()}".rstrip()
        # Warnings name files, so they stay out of the text that a notebook's test compares.
        whole = f"{text}\n{printed.err.getvalue()}".rstrip()
        html = f'{_NO_KERNEL}<div class="edutensor-choice">{_pre(whole)}</div>'
        return {"text/plain": text, "text/html": wrapped(html)}


@dataclass
class _InSeries:
    """A view that opens at the tab that the one before it showed."""

    view: View
    series: str

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return self.view._bundle(self.series)


def _pre(text: str) -> str:
    return f'<pre style="white-space:pre-wrap;margin:0">{escape(text)}</pre>'
