"""`viz.training`: live curves of loss and accuracy, beside the model's predictions."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np

from edutensor.autograd.modes import no_grad
from edutensor.ops import is_tensor
from edutensor.viz.player import View
from edutensor.viz.scene import Scene, colors
from edutensor.viz.training_view.curves import draw_curve
from edutensor.viz.training_view.predictions import Evaluation, Evaluator
from edutensor.viz.training_view.preview import Preview

if TYPE_CHECKING:
    from edutensor.ops import Tensor

_MOST_STEPS = 40


def training(
    model: Callable[[Tensor], Tensor] | None = None, inputs: Any = None, labels: Any = None
) -> TrainingView:
    """A picture of training, which grows each time that you call its `add(loss)`.

    Given a classifier and some held-out data, it also measures accuracy, and shows the decision
    boundary for points in a plane, or the misclassified square images.
    """
    given = [each is not None for each in (model, inputs, labels)]
    if any(given) and not (all(given) and callable(model)):
        raise TypeError(
            "viz.training needs all of a model, inputs and labels, or none of them. Losses are "
            "given afterwards, one at a time: `progress = viz.training()`, `progress.add(loss)`."
        )
    return TrainingView(Evaluator(model, inputs, labels) if model is not None else None)


class TrainingView(View):
    """What `viz.training` returns. In a notebook it shows itself live from the first `add`."""

    def __init__(self, examiner: Evaluator | None) -> None:
        self._evaluator = examiner
        self._losses: list[float] = []
        self._accuracies: list[float | None] = []
        self._evaluations: list[Evaluation] = []
        self._preview: Preview | None = None
        self._describe_points(_MOST_STEPS)

    def add(self, loss: SupportsFloat, accuracy: SupportsFloat | None = None) -> None:
        """Add a point, such as one for each epoch. An accuracy, from 0 to 1, replaces the one
        that the view would measure."""
        with no_grad():
            loss = float(loss.detach() if is_tensor(loss) else loss)
            share = None if accuracy is None else float(accuracy)
            if share is not None and not 0 <= share <= 1:
                raise ValueError(f"accuracy is a share from 0 to 1, not {share:g}. Divide by 100?")
            evaluations = [self._evaluator.evaluate()] if self._evaluator else []
        share = evaluations[0].accuracy if evaluations and share is None else share
        preview, count = self._previewing(), len(self._losses)
        # The losses say how many points there are, so an interrupt here leaves none half added.
        self._evaluations[count:], self._accuracies[count:] = evaluations, [share]
        self._losses.append(loss)
        self._describe_points(_MOST_STEPS)
        if preview:
            preview.changed()

    def _describe_points(self, most: int) -> None:
        """A long run is stepped through at evenly spread points. The curves have them all."""
        count = len(self._losses)
        self._points = [int(at) for at in np.linspace(count - 1, 0, min(count, most)).round()[::-1]]
        waiting = ["Nothing has been added yet: call add(loss) as you train."]
        super().__init__("training", list(map(self._describe, self._points)) or waiting)
        for stale in ("_scene", "_caption_lines"):
            vars(self).pop(stale, None)

    def _describe(self, point: int) -> str:
        sentence = f"At point {point + 1} the loss is {self._losses[point]:.3g}"
        if (accuracy := self._accuracies[point]) is not None:
            sentence += f", and the accuracy is {accuracy:.1%}"
        if self._evaluator:
            sentence += f". {self._evaluator.describe(self._evaluations[point])}"
        return sentence + "."

    def _table(self, step: int) -> list[list[str]]:
        rows = [["point", "loss", "accuracy"]]
        for point in sorted(set(self._points[:1] + self._points[: step + 1][::-8])):
            accuracy = self._accuracies[point]
            share = "" if accuracy is None else f"{accuracy:.1%}"
            rows.append([str(point + 1), f"{self._losses[point]:.3g}", share])
        return rows if self._points else []

    def _draw(self) -> Scene:
        scene = Scene(height=440)
        right = scene.width - 24
        if self._evaluator and self._evaluator.has_picture:
            self._evaluator.draw(scene, 540, [self._evaluations[point] for point in self._points])
            right = 500
        shares = [np.nan if each is None else 100 * each for each in self._accuracies]
        shares = shares[: len(self._losses)]
        both = self._evaluator is not None or not np.isnan(shares).all()
        frame = (76, 40, right, 190 if both else 396)
        draw_curve(scene, frame, "loss", self._losses, self._points, colors.SERIES[0])
        if both:
            frame = (76, 254, right, 404)
            draw_curve(scene, frame, "accuracy", shares, self._points, colors.SERIES[3], "%")
        return scene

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
