"""The checks of stages 8 to 10, on `layers.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

import edutensor as et
import edutensor.nn.functional as F
from edutensor.course.checking import require, tried
from edutensor.projects.framework import stand_ins
from edutensor.projects.framework.bridge import as_numpy, from_numpy, mirrored, ours
from edutensor.projects.framework.check_autograd import compare_op
from edutensor.projects.framework.harness import random_array, stages
from edutensor.projects.stages import Code, agrees

_ADAM_HINTS = {  # by the first step that goes wrong
    1: "Correct both means for their start at 0, put the 1e-8 outside the root, and read a "
    "gradient with .flat(), as it may be a view.",
    2: "Keep m and v from step to step.",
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
        agrees(f"The bias of {name}{sizes}", as_numpy(layer.bias.value), np.zeros(40))
        weight, hint = as_numpy(layer.weight.value), f"One output sees {inputs} inputs."
        agrees(f"The deviation of {what}", weight.std(), (2 / inputs) ** 0.5, hint, 0.012)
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
    for scale, hint in ((1, ""), (1000, overflow)):
        scores = code.Tensor(from_numpy(code, as_numpy(random_array(code, 3, 4)) * scale))
        with np.errstate(all="ignore"):
            compare_op(code, name, code.cross_entropy, reference, [scores], labels, hint=hint)
    return "Your layers needed no derivatives of their own."


@stages.stage(9, *stand_ins.ADAM)
def adam(code: Code) -> str:
    """Stage 9: `Adam`."""
    parameters = [code.Tensor(random_array(code, 2, 3)), code.Tensor(random_array(code, 2))]
    twins = [ours(x.value, tracked=True) for x in parameters]
    yours, reference = code.Adam(parameters, 0.1), et.optim.Adam(twins, 0.1)
    for step in range(1, 5):
        for number, (x, twin) in enumerate(zip(parameters, twins, strict=True)):
            x.grad = None if (step, number) == (3, 1) else random_array(code, *x.shape)
            if x.grad is not None and not number:
                x.grad.buffer[0] = 1e-6  # where the place of the 1e-8 matters
            twin.grad = None if x.grad is None else ours(x.grad)
        aside = ", where one parameter has no gradient" if step == 3 else ""
        with tried(f"At step {step}{aside}"):
            yours.step()
        reference.step()
        for x, twin in zip(parameters, twins, strict=True):
            found = as_numpy(x.value, "A parameter's value")
            agrees(f"After step {step}, a parameter", found, twin, _ADAM_HINTS.get(step, ""))
            uncleared = "After a step, each .grad should be None, or the next backward adds to it."
            require(x.grad is None, uncleared)
    return "Four steps agree with edutensor's Adam."


@stages.stage(10, is_last=True)
def digits(code: Code) -> str:
    """Stage 10: a CNN of the student's own reads 95% of the held-out digits."""
    images, labels = (x.numpy() for x in et.datasets.digits(train=True))
    tests, answers = (x.numpy() for x in et.datasets.digits(train=False))
    losses, random = list[Any](), np.random.default_rng(0)
    network = code.train(images.reshape(-1, 1, 8, 8), labels, random, losses.append)
    are_floats = losses and all(isinstance(x, float) for x in losses)
    require(are_floats, "Call report with a float after each step.")
    wanted = "the network, as a function from images to scores"
    require(callable(network), f"train should return {wanted}.")
    scores = network(code.tensor(tests.reshape(-1, 1, 8, 8)))
    require(
        isinstance(scores, code.Tensor) and scores.shape == (360, 10),
        "The network should give a Tensor of 10 scores for each image, for a batch of any size.",
    )
    has_filters = sum(len(x.shape) == 4 and not x.parents for x in mirrored(code, scores)) > 1
    require(has_filters, "The network has no convolution.")
    accuracy = (as_numpy(scores.value).argmax(1) == answers).mean()
    require(
        accuracy >= 0.95,
        f"It reads {accuracy:.1%} of the held-out digits, and 95% are asked for. Does the "
        "loss fall? Does Adam get every parameter?",
    )
    return f"Your framework reads {accuracy:.1%} of the held-out digits."
