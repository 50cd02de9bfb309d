"""`viz.training`: live curves of loss and accuracy, beside the model's predictions."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

import numpy as np

from edutensor.autograd.modes import no_grad
from edutensor.ops import is_tensor
from edutensor.recording.units import count
from edutensor.viz.captions.numerals import listed
from edutensor.viz.player import View
from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import NARROW, Block, Chart, Column, Deck, Panels, Span, Text
from edutensor.viz.training_view.curves import Curve, draw_curves, reading
from edutensor.viz.training_view.predictions import Evaluation, Evaluator
from edutensor.viz.training_view.preview import Preview

if TYPE_CHECKING:
    from edutensor.ops import Tensor

_MOST_STEPS = 40
_COLORS = (*colors.SERIES, colors.WARNING, colors.ERROR, colors.INK)


def training(
    model: Callable[[Tensor], Tensor] | None = None,
    inputs: Any = None,
    labels: Any = None,
    *,
    log: bool = False,
) -> TrainingView:
    """A picture of training, which grows each time that you call its `add(loss)`.

    Given a classifier and some held-out data, it also measures accuracy, and shows the decision
    boundary for points in a plane, or the misclassified square images. `log` puts the loss on a
    logarithmic axis, and `start(name)` begins another run on the same axes.
    """
    given = [each is not None for each in (model, inputs, labels)]
    if any(given) and not (all(given) and callable(model)):
        raise TypeError(
            "viz.training needs all of a model, inputs and labels, or none of them. Losses are "
            "given afterwards, one at a time: `progress = viz.training()`, `progress.add(loss)`."
        )
    return TrainingView(Evaluator(model, inputs, labels) if model is not None else None, log)


class _Point(NamedTuple):
    loss: float
    accuracy: float | None
    evaluation: Evaluation | None


class TrainingView(View):
    """What `viz.training` returns. In a notebook it shows itself live from the first `add`."""

    def __init__(self, evaluator: Evaluator | None, log: bool = False) -> None:
        self._evaluator, self._log = evaluator, log
        self._runs: dict[str, list[_Point]] = {"run 1": []}
        """The last is the one that grows."""
        self._is_named = False
        self._preview: Preview | None = None
        self._describe_points(_MOST_STEPS)

    @property
    def log(self) -> bool:
        """Whether the loss has a logarithmic axis. It can be set after training, too."""
        return self._log

    @log.setter
    def log(self, log: bool) -> None:
        self._log = log
        self._describe_points(_MOST_STEPS)

    def start(self, name: str, model: Callable[[Tensor], Tensor] | None = None) -> None:
        """Begin a run, which is drawn over the earlier ones and replaces any of the same name.

        From now on accuracy is measured on `model`, if one is given.
        """
        if not isinstance(name, str):
            raise TypeError(
                f'A run needs a name, as in start("Adam", model), not a {type(name).__name__}.'
            )
        if model is not None and not (self._evaluator and callable(model)):
            raise TypeError(
                "To measure a model, start needs one that it can call, and a view that has data: "
                "`progress = viz.training(model, inputs, labels)`."
            )
        kept = {other: run for other, run in self._runs.items() if run and other != name}
        if len(kept) >= len(_COLORS):
            raise ValueError(
                f"One picture has colours for {len(_COLORS)} runs. Make another viz.training() "
                "for the rest."
            )
        if self._evaluator and model is not None:
            self._evaluator.model = model
        self._runs, self._is_named = kept | {name: []}, True
        self._describe_points(_MOST_STEPS)

    @no_grad()
    def add(self, loss: SupportsFloat, accuracy: SupportsFloat | None = None) -> None:
        """Add a point, such as one for each epoch. An accuracy, from 0 to 1, replaces the one
        that the view would measure."""
        loss = float(loss.detach() if is_tensor(loss) else loss)
        share = None if accuracy is None else float(accuracy)
        if share is not None and not 0 <= share <= 1:
            raise ValueError(f"accuracy is a share from 0 to 1, not {share:g}. Divide by 100?")
        evaluation = self._evaluator.evaluate() if self._evaluator else None
        share = evaluation.accuracy if evaluation and share is None else share
        preview = self._previewing()
        next(reversed(self._runs.values())).append(_Point(loss, share, evaluation))
        self._describe_points(_MOST_STEPS)
        if preview:
            preview.changed()

    def _describe_points(self, most: int) -> None:
        """A long run is stepped through at evenly spread points. The curves have them all."""
        self._drawn = {name: run for name, run in self._runs.items() if run}
        length = max(map(len, self._runs.values()))
        self._points = [
            int(at) for at in np.linspace(length - 1, 0, min(length, most)).round()[::-1]
        ]
        waiting = ["Nothing has been added yet: call add(loss) as you train."]
        super().__init__("training", list(map(self._describe, self._points)) or waiting)
        for stale in ("_content", "_scene", "_caption_lines"):
            vars(self).pop(stale, None)

    def _describe(self, point: int) -> str:
        here = {name: run[point] for name, run in self._drawn.items() if point < len(run)}
        if len(self._drawn) > 1:
            losses = [f"{each.loss:.3g} for {name}" for name, each in here.items()]
            return f"At point {point + 1} the loss is {listed(losses, len(losses))}."
        ((loss, accuracy, evaluation),) = here.values()
        sentence = f"At point {point + 1} the loss is {loss:.3g}"
        if accuracy is not None:
            sentence += f", and the accuracy is {accuracy:.1%}"
        if self._evaluator and evaluation:
            sentence += f". {self._evaluator.describe(evaluation)}"
        return sentence + "."

    def _table(self, step: int) -> list[list[str]]:
        rows = [["run", "point", "loss", "accuracy"]]
        points = self._points[:1] + self._points[: step + 1][::-8]
        for name, run in self._drawn.items():
            for point in sorted({min(point, len(run) - 1) for point in points}):
                loss, accuracy, _ = run[point]
                share = "" if accuracy is None else f"{accuracy:.1%}"
                rows.append([name, str(point + 1), f"{loss:.3g}", share])
        return [row[not self._is_named :] for row in rows] if self._points else []

    def _draw(self) -> Block:
        losses = {name: [x.loss for x in run] for name, run in self._drawn.items()}
        shares = {
            name: [math.nan if x.accuracy is None else 100 * x.accuracy for x in run]
            for name, run in self._drawn.items()
            if any(x.accuracy is not None for x in run)
        }
        both = bool(self._evaluator or shares)
        charts = self._chart("loss", losses, 180 if both else 340)
        columns = [
            Column(charts + (self._chart("accuracy", shares, 180) if both else []), width=NARROW)
        ]
        if self._evaluator and self._evaluator.has_picture:
            name, run = next(reversed(self._drawn.items()), ("", []))
            shown = [run[min(point, len(run) - 1)].evaluation for point in self._points]
            title = name if self._is_named else ""
            columns.append(self._evaluator.panel(list(filter(None, shown)), title))
        return Panels(columns)

    def _chart(self, title: str, runs: dict[str, list[float]], height: float) -> list[Block]:
        """A heading with each run's value at each step, and the curves."""
        unit, log = ("", self._log) if title == "loss" else ("%", False)
        inks = dict(zip(self._drawn, _COLORS, strict=False))
        if unit and not self._is_named:
            inks = dict.fromkeys(inks, colors.SERIES[3])
        headings = []
        for step, point in enumerate(self._points or [0]):
            spans = [
                Span(title, bold=True),
                Span("logarithmic axis" if log else "", color=colors.MUTED),
            ]
            for name, values in runs.items():
                value = values[min(point, len(values) - 1)]
                is_known = math.isfinite(value)
                text, ink = reading(value, unit) if is_known or not unit else "", inks[name]
                if self._is_named:
                    spans.append(
                        Span(
                            f"{name}: {text}",
                            key=ink,
                            color=colors.INK if is_known else colors.ERROR,
                        )
                    )
                else:
                    spans.append(Span(text, bold=True, color=ink if is_known else colors.ERROR))
            headings.append(Text(*spans, size=15, steps=step))
        curves = [
            Curve(f"{title} of {name}" if self._is_named else title, values, inks[name])
            for name, values in runs.items()
        ]
        draw = partial(
            draw_curves, height=height, curves=curves, stops=self._points, unit=unit, log=log
        )
        blocks: list[Block] = [Deck(headings), Chart(draw)]
        if log and (hidden := sum(value <= 0 for values in runs.values() for value in values)):
            left_out = f"This axis leaves out {count(hidden, 'loss', 'losses')} of 0 or less."
            blocks.append(Text(Span(left_out, color=colors.WARNING)))
        return blocks

    def _previewing(self) -> Preview | None:
        """Each run of a cell that adds points gets a picture of its own."""
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if hasattr(shell, "kernel") and not (self._preview and self._preview.is_open):
            self._preview = Preview(self._as_it_is, shell)
        return self._preview

    def _as_it_is(self, most: int = _MOST_STEPS) -> TrainingView:
        """A copy with all the points so far, even if an interrupt cut the last `add` short."""
        view = copy.copy(self)
        view._describe_points(most)
        return view

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        if self._preview:
            self._preview.close(keep=False)
        return View._repr_mimebundle_(self, include, exclude)
