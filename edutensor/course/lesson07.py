"""The checks of lesson 7, on dtypes and the ways in which a number goes wrong."""

from collections.abc import Callable, Mapping

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.arrays.dtypes import DTypeLike, as_dtype
from edutensor.course.checking import exercise, require

__all__ = ["blend", "loss_scaling", "result_dtypes", "stable_log_softmax", "stable_softmax"]

_OnRows = Callable[[Tensor], Tensor]


@exercise
def result_dtypes(answers: Mapping[str, DTypeLike]) -> str:
    """The dtype of each of five expressions."""
    pixels, counts = et.ones(3, dtype=et.uint8), et.ones(3, dtype=et.int64)
    weights = et.ones(3, dtype=et.float16)
    cases = {
        "pixels + pixels": (
            pixels + pixels,
            "Promotion never looks at the values, so it makes no room for a large sum. What is "
            "there to decide between two equal dtypes?",
        ),
        "pixels / 2": (
            pixels / 2,
            "`/` keeps the fraction, so integers become floats: the default float, which is "
            "narrower here than in numpy.",
        ),
        "counts * weights": (
            counts * weights,
            "The category decides before the size does: any float beats any integer, and is not "
            "widened for it. numpy differs here.",
        ),
        "weights * 2.5": (
            weights * 2.5,
            "A Python number adapts to a tensor of its own category, however many bits it has.",
        ),
        "weights + offsets": (
            weights + np.ones(3),
            "A numpy array counts as a tensor, and of two floats the wider wins.",
        ),
    }
    for code, (result, rule) in cases.items():
        given = as_dtype(answers[code])
        require(given is result.dtype, f"`{code}` is not {given.name}. {rule}")
    return "The category decides first, then the size, and the values never do."


@exercise
def blend(function: Callable[[Tensor, Tensor], Tensor]) -> str:
    """The average of two uint8 images, rounded down, as uint8."""

    def of(a: int, b: int) -> Tensor:
        return function(et.tensor([a], dtype=et.uint8), et.tensor([b], dtype=et.uint8))

    require(
        of(200, 200).item() != 72,
        "200 and 200 blend to 72: their sum does not fit in uint8, and wraps around at 256. "
        "Make room for it before the addition, and narrow again only after the division.",
    )
    require(
        of(3, 5).item() != 3,
        "3 and 5 blend to 3. Halving each first drops two halves, so two odd pixels lose 1.",
    )
    levels = et.arange(256)
    a, b = levels.repeat(256), levels.unsqueeze(1).expand(256, 256).flatten()
    result = function(a.to(et.uint8), b.to(et.uint8))
    require(result.dtype is et.uint8, f"The result is {result.dtype.name}. Cast back at the end.")
    require(result.shape == a.shape, "The result must have the shape of the images.")
    worst = int((result - (a + b) // 2).abs().argmax().item())
    x, y, got = a[worst].item(), b[worst].item(), result[worst].item()
    require(got == (x + y) // 2, f"{x} and {y} blend to {got}, not to {(x + y) // 2}.")
    return "All 65,536 pairs of pixels blend rightly: widen, compute, then narrow."


def _log_probabilities(rows: list[list[float]]) -> Tensor:
    return et.tensor(rows, dtype=et.float64).log_softmax(1)


def _agrees(result: Tensor, expected: Tensor) -> bool:
    return result.shape == expected.shape and et.allclose(result.double(), expected, 1e-4, 1e-6)


def _require_plain_rows(function: _OnRows, expected: _OnRows) -> None:
    """Before any large score: is it the student's own formula, and right for small ones?"""
    # Square, so that a missing keepdim gives wrong numbers and no error about shapes.
    rows = [[1.0, 2.0, 3.0], [0.5, -1.0, 0.0], [4.0, 4.0, 1.0]]
    with et.record() as rec:
        result = function(et.tensor(rows))
    require(
        not {"softmax", "log_softmax", "logsumexp"} & {event.name for event in rec.events},
        "That calls a built-in which has the trick inside. Make it from exp and reductions.",
    )
    require(isinstance(result, Tensor), "Return a tensor.")
    truth = expected(_log_probabilities(rows))
    require(
        _agrees(function(et.tensor(rows[:1])), truth[:1]),
        f"Even the one row 1, 2, 3 comes out wrong: it should give {truth[0].numpy().round(3)}. "
        "Compare with the formula. The top and the bottom get the same shift, and a row's sum "
        "runs along dim=1.",
    )
    require(
        _agrees(result, truth),
        "One row is right, and three are not. Reduce along dim=1, and pass keepdim=True: without "
        "it, the rows' results are broadcast along the columns.",
    )


@exercise
def stable_softmax(softmax: _OnRows) -> str:
    """Softmax along the rows of a matrix, for scores of any size."""
    _require_plain_rows(softmax, Tensor.exp)
    cases = [
        (
            [[1001.0, 1002.0, 1003.0]],
            "For the scores 1001, 1002 and 1003, exp overflows. Shift them before exp.",
        ),
        (
            [[1001.0, 1002.0, 1003.0], [-3.0, -2.0, -1.0]],
            "A row of low scores fails beside a row of high ones: all its terms underflow, and "
            "0 / 0 is nan. Each row needs its own shift.",
        ),
        (
            [[-500.0, 499.0, 500.0]],
            "The scores -500, 499 and 500 fail. After a shift by the mean or the minimum, some "
            "are still far above 0. Which shift leaves none above 0?",
        ),
    ]
    for rows, misconception in cases:
        result = softmax(et.tensor(rows))
        require(result.isfinite().all().item(), misconception)
        require(
            _agrees(result, _log_probabilities(rows).exp()),
            "Large scores give finite but wrong probabilities. Clamping or dividing changes the "
            "differences between scores, and only a shift keeps them.",
        )
    return "The largest term is exactly 1, so nothing overflows and the sum is at least 1."


@exercise
def stable_log_softmax(log_softmax: _OnRows) -> str:
    """The logarithm of softmax, with its gradient, where a probability underflows."""
    _require_plain_rows(log_softmax, lambda logarithms: logarithms)
    rows = [[1001.0, 1002.0], [-1001.0, -1002.0]]
    require(
        _agrees(log_softmax(et.tensor(rows)), _log_probabilities(rows)),
        "For scores near 1000 the sum overflows, and near -1000 it is 0. Shift each row first.",
    )
    scores = et.tensor([[0.0, 1000.0]], requires_grad=True)
    loss = -log_softmax(scores)[0, 0]
    require(
        loss.isfinite().item(),
        "The scores 0 and 1000 give an infinite loss: log got a probability that had already "
        "underflowed. Use log(a / b) = log(a) - log(b), and simplify log(exp(...)) on paper.",
    )
    require(
        abs(loss.item() - 1000) < 0.01,
        f"The scores 0 and 1000 give a loss of {loss.item():.1f}, not 1000. A small constant or a "
        "clamp hides the infinity, but caps the loss and leaves no gradient.",
    )
    loss.backward()
    require(
        scores.grad is not None and _agrees(scores.grad, et.tensor([[-1.0, 1.0]]).double()),
        "The values are right, but the gradient is not. Keep the scores in the graph.",
    )
    return "A score of 0 against 1000 costs exactly 1000, and its gradient is -1."


@exercise
def loss_scaling(gradient: Callable[[_OnRows, Tensor, float], Tensor]) -> str:
    """The true gradient of a loss whose backward pass goes through float16."""
    true, scale = et.tensor([1e-3, 1e-8, 1e-9]), 65536.0

    def loss_of(w: Tensor) -> Tensor:
        return (w.half().float() * true).sum()

    found = gradient(loss_of, et.ones(3, requires_grad=True), scale)
    require(
        found.dtype is et.float32,
        f"The gradient is {found.dtype.name}. Take the scale out in float32, which has the range.",
    )
    require(
        not et.allclose(found, true * scale, 0.01, 0),
        "The gradient is 65,536 times too large. Divide the scale out again.",
    )
    require(
        found.all().item(),
        "The small gradients are still 0. They underflow during the backward pass, and no factor "
        "brings a 0 back: scale up before backward, and down only after it.",
    )
    require(et.allclose(found, true, 0.01, 0), "Multiply and divide by the same scale, once each.")
    return "A gradient of 1e-9 has come through float16, whose smallest number is 6e-8."
