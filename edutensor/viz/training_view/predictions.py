"""A classifier's predictions on some data: its accuracy, and its boundary or its mistakes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.ops import Tensor, is_tensor
from edutensor.ops.factories import tensor
from edutensor.viz.panels.frames import heading
from edutensor.viz.panels.grids import elements
from edutensor.viz.scene import Point, Scene, colors
from edutensor.viz.scene.blocks import NARROW, Block, Column

_SIDE = NARROW
_MESH = 96
_MOST_POINTS = 400
_ACROSS, _DOWN = 5, 4


class Evaluation(NamedTuple):
    accuracy: float
    wrong: int
    mistakes: list[tuple[int, int]]
    """The first few examples that were misread, and what each was taken for."""
    regions: NDArray[Any] | None
    """The class at each point of a mesh over the plane."""


class Evaluator:
    """Runs a model on fixed data, without disturbing its training."""

    def __init__(self, model: Callable[[Tensor], Tensor], inputs: Any, labels: Any) -> None:
        self.model = model
        self.inputs = inputs.detach() if is_tensor(inputs) else tensor(inputs)
        self.converted = not is_tensor(inputs)
        self.data = _on_host(self.inputs)
        self.labels = _on_host(labels if is_tensor(labels) else tensor(labels)).reshape(-1)
        if not self.data.ndim or not 0 < len(self.data) == len(self.labels):
            raise ValueError(
                f"inputs of shape {self.data.shape} and {len(self.labels)} labels don't match. "
                "Give one class number for each row of the inputs: for one-hot labels, "
                "labels.argmax(1)."
            )
        if (odd := self.labels[(self.labels < 0) | (self.labels != self.labels // 1)]).size:
            raise ValueError(
                f"labels are class numbers 0, 1, 2 and so on, and one is {odd[0]:g}. For labels of "
                "-1 and 1, pass `labels > 0`. For a regression, use `viz.training()` with no model."
            )
        shape = self.data.shape[1:]
        self.planar = shape == (2,)
        self.images = None
        side = math.isqrt(math.prod(shape))
        if len(shape) == 3 and shape[0] in (1, 3):
            self.images = self.data
        elif len(shape) < 3 and side >= 8 and shape in [(side * side,), (side, side)]:
            self.images = self.data.reshape(-1, 1, side, side)
        self.has_picture = self.planar or self.images is not None
        if self.planar:
            low, high = self.data.min(axis=0), self.data.max(axis=0)
            margin = 0.1 * np.where(high > low, high - low, 1)
            self.low, self.high = low - margin, high + margin

    def evaluate(self) -> Evaluation:
        guesses, regions = self._classify(self.inputs), None
        if self.planar:
            shares = (np.arange(_MESH) + 0.5) / _MESH
            mesh = np.stack(np.meshgrid(shares, shares[::-1]), axis=-1).reshape(-1, 2)
            points = Tensor(
                self.low + mesh * (self.high - self.low),
                dtype=self.inputs.dtype,
                device=self.inputs.device,
            )
            regions = self._classify(points).reshape(_MESH, _MESH).astype(np.uint8)
        wrong = np.flatnonzero(guesses != self.labels)
        mistakes = [(int(at), int(guesses[at])) for at in wrong[: _ACROSS * _DOWN]]
        return Evaluation(1 - len(wrong) / len(guesses), len(wrong), mistakes, regions)

    def _classify(self, inputs: Tensor) -> NDArray[Any]:
        modules = list(getattr(self.model, "modules", tuple)())
        if (weight := next(iter(getattr(self.model, "parameters", tuple)()), None)) is not None:
            adapt = self.converted and inputs.is_floating_point()  # numpy's floats are float64
            inputs = inputs.to(weight.device, weight.dtype if adapt else inputs.dtype)
        modes = [module.training for module in modules]
        try:
            for module in modules:
                module.training = False
            scores = _on_host(self.model(inputs))
        finally:
            for module, mode in zip(modules, modes, strict=True):
                module.training = mode
        if scores.ndim not in (1, 2) or len(scores) != len(inputs):
            raise ValueError(
                f"The model gave scores of shape {scores.shape} for {len(inputs)} inputs. To "
                "measure accuracy it must give a row of class scores, or one logit, for each."
            )
        if scores.size > len(scores):
            return np.asarray(scores.argmax(axis=1))
        ends_in_sigmoid = bool(modules) and type(modules[-1]).__name__ == "Sigmoid"
        return np.asarray(scores.reshape(-1) > 0.5 * ends_in_sigmoid, dtype=int)

    def describe(self, evaluation: Evaluation) -> str:
        return f"The model gets {evaluation.wrong:,} of {len(self.labels):,} examples wrong"

    def panel(self, evaluations: Sequence[Evaluation], run: str) -> Column:
        """One evaluation at each step, of the run that has this name, if any."""
        blocks: list[Block]
        if self.images is None:
            blocks = [
                heading("decision boundary", run and f"of {run}"),
                self._draw_plane(evaluations),
            ]
        else:
            title = heading(
                f"misread by {run}" if run else "misread", "true class → the model's guess"
            )
            blocks = [title, self._draw_mistakes(evaluations, self.images)]
        return Column(blocks, width=_SIDE, grow=0)

    def _draw_plane(self, evaluations: Sequence[Evaluation]) -> Scene:
        scene = Scene(_SIDE, _SIDE + 26)
        fills = np.array([[*bytes.fromhex(color[1:]), 70] for color in colors.SERIES], np.uint8)
        for step, evaluation in enumerate(evaluations):
            if evaluation.regions is not None:
                scene.image(0, 0, _SIDE, _SIDE, fills[evaluation.regions % len(fills)], steps=step)
        scene.box(0, 0, _SIDE, _SIDE, edge=colors.FAINT)
        shares = (self.data - self.low) / (self.high - self.low)
        chosen = np.linspace(0, len(shares) - 1, min(len(shares), _MOST_POINTS)).astype(int)
        # All outlines go under all points, or only outlines would show where they are dense.
        for is_outline, at in product((True, False), chosen):
            (across, up), (x, y), label = shares[at], self.data[at], int(self.labels[at])
            hover = f"({x:.3g}, {y:.3g}) is of class {label}"
            place = _SIDE * across, _SIDE * (1 - up)
            _draw_marker(scene, place, label, None if is_outline else hover, is_outline)
        for order, label in enumerate(np.unique(self.labels)[: len(colors.SERIES)].astype(int)):
            _draw_marker(scene, (6 + 68 * order, _SIDE + 16), label, None)
            scene.text(14 + 68 * order, _SIDE + 16, f"class {label}", size=13, width=52)
        return scene

    def _draw_mistakes(self, evaluations: Sequence[Evaluation], images: NDArray[Any]) -> Scene:
        scene = Scene(_SIDE, 88 * _DOWN)
        low, span = float(images.min()), float(images.max()) - float(images.min())
        pitch = _SIDE / _ACROSS
        shown: dict[tuple[int, int], list[int]] = {}
        for step, evaluation in enumerate(evaluations):
            for order, (example, guess) in enumerate(evaluation.mistakes):
                shown.setdefault((order, example), []).append(step)
                x, y = pitch * (order % _ACROSS) + 30, 72 + 88 * (order // _ACROSS)
                caption = f"{self.labels[example]:g} → {guess}"
                scene.text(x, y, caption, align="center", width=pitch - 4, steps=step)
            if not evaluation.mistakes:
                scene.text(0, 20, "None: every example is classified correctly.", steps=step)
        for (order, example), steps in shown.items():
            pixels = np.full((*images.shape[2:], 4), 255, np.uint8)
            pixels[..., :3] = np.moveaxis(images[example] - low, 0, -1) * (255 / (span or 1))
            x, y = pitch * (order % _ACROSS), 88 * (order // _ACROSS)
            scene.image(x, y, 60, 60, pixels, steps=steps, hover=f"example {example}")
        return scene


def _on_host(tensor: Tensor) -> NDArray[Any]:
    return elements(tensor._array).copy()


def _draw_marker(
    scene: Scene, at: Point, label: int, hover: str | None, is_outline: bool = False
) -> None:
    """Each class has a shape as well as a colour."""
    kind = label % len(colors.SERIES)
    corners, turn = [(10, 0), (3, -0.25), (4, 0.125), (4, 0), (3, 0.25)][kind]
    radius = (3.5 if corners > 4 else 5) + 1.5 * is_outline
    angles = 2 * np.pi * (turn + np.arange(corners) / corners)
    outline = [(at[0] + radius * math.cos(a), at[1] + radius * math.sin(a)) for a in angles]
    scene.polygon(
        outline, fill=colors.BACKGROUND if is_outline else colors.SERIES[kind], hover=hover
    )
