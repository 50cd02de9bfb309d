"""The checks of stages 8 to 10, on `layers.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

import edutensor as et
import edutensor.nn.functional as F
from edutensor.course.checking import require, tried
from edutensor.course.comparing import expect
from edutensor.projects.framework import stand_ins
from edutensor.projects.framework.bridge import as_numpy, from_numpy, mirrored, ours
from edutensor.projects.framework.check_autograd import compare_op
from edutensor.projects.framework.harness import random_array, stages
from edutensor.projects.stages import Code, agrees

_ADAM_HINTS = {  # by the first step that goes wrong
    1: "Correct both means for their start at 0, put the 1e-8 outside the root, and read a "
    "gradient with .flat(), as it may be a view.",
    2: "Keep m and v from step to step.",
    3: "One parameter has no gradient in this step. Skip it, and go on with the others.",
    4: "Each parameter counts its own steps.",
}


@stages.stage(8, *stand_ins.LAYERS)
def layers(code: Code) -> str:
    """Stage 8: `Linear`, `Conv2d` and `cross_entropy`."""
    cases: list[Any] = [
        ("Linear", (50, 40), (50, 40), 50, (3, 50), lambda x, w, b: x @ w + b),
        ("Conv2d", (8, 40, 3), (40, 8, 3, 3), 72, (2, 8, 4, 5), F.conv2d),
    ]
    for name, sizes, shape, inputs, batch, reference in cases:
        layer = getattr(code, name)(*sizes, np.random.default_rng(0))
        for part in ("weight", "bias"):
            is_tensor = isinstance(getattr(layer, part, None), code.Tensor)
            require(is_tensor, f"{name} needs a Tensor in `self.{part}`.")
        what = f"the weight of {name}{sizes}"
        agrees(f"The shape of {what}", layer.weight.shape, shape)
        agrees(
            f"The bias of {name}{sizes}",
            as_numpy(layer.bias.value, "The bias's .value"),
            np.zeros(40),
        )
        weight = as_numpy(layer.weight.value, "The weight's .value")
        hint = f"One output sees {inputs} inputs."
        agrees(f"The standard deviation of {what}", weight.std(), (2 / inputs) ** 0.5, hint, 0.012)
        require(
            abs(weight.mean()) < 0.02,
            f"The mean of {what} should be near 0, not {weight.mean():.2f}.",
        )
        again = getattr(code, name)(*sizes, np.random.default_rng(0))
        is_seeded = np.array_equal(as_numpy(again.weight.value), weight)
        require(is_seeded, f"{name} should draw from the `random` that it is given.")
        layer.bias.value = random_array(code, 40)
        leaves = [code.Tensor(random_array(code, *batch)), layer.weight, layer.bias]
        compare_op(
            code, f"{name}.forward", lambda x, *_, layer=layer: layer.forward(x), reference, leaves
        )
    overflow = (
        "exp overflows, or gives 0 for the log. Subtract each row's own largest score, and take "
        "the log of the sum alone."
    )
    name, labels = "cross_entropy", np.array([2, 0, 2])
    reference, _ = stand_ins.OUR_OPS[name]
    far = np.array([[1000], [-1000], [0]])
    for scale, offsets, hint in ((1, 0, ""), (1000, 0, overflow), (1, far, overflow)):
        scores = code.Tensor(from_numpy(code, as_numpy(random_array(code, 3, 4)) * scale + offsets))
        with np.errstate(all="ignore"):
            compare_op(code, name, code.cross_entropy, reference, [scores], labels, hint=hint)
    return "Your layers and loss agree with edutensor's, and their gradients come from your ops."


@stages.stage(9, *stand_ins.ADAM)
def adam(code: Code) -> str:
    """Stage 9: `Adam`."""
    parameters = [code.Tensor(random_array(code, 2, 3)), code.Tensor(random_array(code, 2))]
    twins = [ours(x.value, tracked=True) for x in parameters]
    yours, reference = code.Adam(parameters, 0.3), et.optim.Adam(twins, 0.3)
    for step in range(1, 5):
        for number, (x, twin) in enumerate(zip(parameters, twins, strict=True)):
            x.grad = None if (step, number) == (3, 0) else random_array(code, *x.shape)
            if x.grad is not None and not number:
                x.grad.buffer[0] = 1e-6  # where the place of the 1e-8 matters
            twin.grad = None if x.grad is None else ours(x.grad)
        aside = ", where one parameter has no gradient" if step == 3 else ""
        with tried(f"At step {step}{aside}"):
            yours.step()
        reference.step()
        for x, twin in zip(parameters, twins, strict=True):
            found = as_numpy(x.value, "A parameter's value")
            expect(f"After step {step}, a parameter's shape", found.shape, twin.shape)
            agrees(f"After step {step}, a parameter", found, twin, _ADAM_HINTS.get(step, ""))
            uncleared = "After a step, each .grad should be None, or the next backward adds to it."
            require(x.grad is None, uncleared)
    return "Four steps agree with edutensor's Adam."


class _Progress:
    """Notes a training run's losses, its layers, and its leaves' values after the first step."""

    def __init__(self, code: Code) -> None:
        self.losses: list[Any] = []
        self.layers: list[Any] = []
        self.first_values: dict[Any, Any] = {}
        self._tensors: list[Any] = []
        self._collect(code.Tensor, self._tensors)
        self._collect(code.Linear, self.layers)
        self._collect(code.Conv2d, self.layers)

    def _collect(self, kind: Any, made: list[Any]) -> None:
        start = kind.__init__

        def noted(instance: Any, *args: Any, **kwargs: Any) -> None:
            start(instance, *args, **kwargs)
            if not self.losses:
                made.append(instance)

        kind.__init__ = noted

    def report(self, loss: Any) -> None:
        if not self.losses:
            self.first_values = {
                x: as_numpy(x.value).copy() for x in self._tensors if not x.parents
            }
        self.losses.append(loss)

    def has_learned(self, x: Any) -> bool:
        return x in self.first_values and not np.array_equal(
            self.first_values[x], as_numpy(x.value)
        )


@stages.stage(10, is_last=True)
def digits(code: Code) -> str:
    """Stage 10: a CNN of the student's own reads 95% of the held-out digits."""
    images, labels = (x.numpy() for x in et.datasets.digits(train=True))
    tests, answers = (x.numpy() for x in et.datasets.digits(train=False))
    progress, random = _Progress(code), np.random.default_rng(0)
    network = code.train(images.reshape(-1, 1, 8, 8), labels, random, progress.report)
    are_floats = len(progress.losses) > 1 and all(isinstance(x, float) for x in progress.losses)
    require(are_floats, "Call report with a float after each step.")
    wanted = "the network, as a function from images to scores"
    require(callable(network), f"train should return {wanted}.")
    scores = network(batch := code.tensor(tests.reshape(-1, 1, 8, 8)))
    require(
        isinstance(scores, code.Tensor) and scores.shape == (360, 10),
        "The network should give a Tensor of 10 scores for each image, for a batch of any size.",
    )
    leaves = [x for x in mirrored(code, scores) if not x.parents and x is not batch]
    filters = [x for x in leaves if len(x.shape) == 4]
    require(filters, "The network has no convolution.")
    fix = "Give Adam every weight and every bias, and call `backward` before its `step`."
    for layer in progress.layers:
        for part in ("weight", "bias"):
            require(
                (x := getattr(layer, part)) not in leaves or progress.has_learned(x),
                f"The {part} of a {type(layer).__name__} layer never changes. {fix}",
            )
    require(any(map(progress.has_learned, filters)), f"The filters never change. {fix}")
    accuracy = (as_numpy(scores.value).argmax(1) == answers).mean()
    require(
        accuracy >= 0.95,
        f"It reads {accuracy:.1%} of the held-out digits, and 95% are needed. Does the loss "
        "fall? Does each image get its own label?",
    )
    return f"Your framework reads {accuracy:.1%} of the held-out digits."
