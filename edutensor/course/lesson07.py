"""The checks of lesson 7, on dtypes and the ways in which a number goes wrong."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import KEEP_THE_GRAPH, contrast, expect, same, shown, tensor_from

__all__ = ["blend", "loss_scaling", "result_dtypes", "stable_log_softmax", "stable_softmax"]

_OnRows = Callable[[Tensor], Tensor]


@exercise
def result_dtypes(answers: Mapping[str, Any]) -> str:
    """The dtype of each of five expressions."""
    pixels, counts = et.ones(3, dtype=et.uint8), et.ones(3, dtype=et.int64)
    weights = et.ones(3, dtype=et.float16)
    cases = {
        "pixels + pixels": (
            pixels + pixels,
            "Promotion never looks at the values, so a large sum gets no wider dtype. Two equal "
            "dtypes give that dtype.",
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
        try:
            given = et.empty(0, dtype=answers.get(code) or "no answer").dtype
        except (TypeError, ValueError):
            raise AssertionError(f"Write a dtype for `{code}`, such as et.float32.") from None
        require(given is result.dtype, f"`{code}` is {result.dtype.name}, not {given.name}. {rule}")
    return "The category decides first, then the size, and the values never do."


@exercise
def blend(function: Callable[[Tensor, Tensor], Tensor]) -> str:
    """The average of two uint8 images, rounded down, as uint8."""

    def of(a: Tensor, b: Tensor) -> Tensor:
        with tried(f"For images of shape {tuple(a.shape)}"):
            return tensor_from("blend", function(a.to(et.uint8), b.to(et.uint8)))

    a, b = et.tensor([200, 3, 255, 10]), et.tensor([200, 5, 131, 21])
    expect(
        f"The blend of {shown(a)} and {shown(b)}",
        of(a, b),
        (a + b) // 2,
        (
            (a + b) % 256 // 2,
            "A sum that does not fit in uint8 wraps around at 256. Cast to a wider dtype before "
            "the addition, and cast back only after the division.",
        ),
        (a // 2 + b // 2, "Halving each first drops two halves, so two odd pixels lose 1."),
        ((a + b) / 2, "That keeps the half. Round down, and cast back to uint8."),
    )
    a = et.arange(256).expand(256, 256)
    result, truth = of(a, a.T), (a + a.T) // 2
    require(result.dtype is et.uint8, f"The result is {result.dtype.name}. Cast back at the end.")
    expect("For images of shape (256, 256), the result's shape", tuple(result.shape), (256, 256))
    x, y = divmod(int((result - truth).abs().argmax().item()), 256)
    expect(f"The blend of {x} and {y}", result[x, y], truth[x, y])
    return (
        "All 65,536 pairs of pixels blend correctly, because the sum is computed in a wider dtype."
    )


def _logs(x: Tensor) -> Tensor:
    return x.double().log_softmax(1)


class _Trial:
    """The student's function on some rows of scores, and what its ops were seen to do."""

    def __init__(self, name: str, function: _OnRows, rows: list[list[float]]) -> None:
        self.x = et.tensor(rows, requires_grad=name == "log_softmax")
        self.call = f"{name}({shown(rows)})"
        with tried(f"In `{self.call}`", KEEP_THE_GRAPH), et.record() as rec:
            self.result = tensor_from(name, function(self.x * 1))
        self.truth = _logs(self.x) if name == "log_softmax" else _logs(self.x).exp()
        ops = [event for event in rec.events if event.kind == "op"]
        self.ops = {event.name for event in ops}
        self._outputs = [(op.name, rec.log.tensors[out]) for op in ops for out in op.outputs]

    def made(self, op: str, test: Callable[[NDArray[Any]], object]) -> bool:
        """Whether some row that came out of an op passes a test."""
        outputs = [x for name, x in self._outputs if name == op and x.values and x.shape]
        rows = (row for x in outputs for row in np.reshape(x.values or (), (-1, x.shape[-1])))
        return any(map(test, rows))

    def overflowed(self) -> bool:
        return self.made("exp", lambda row: np.isinf(row).any())

    def underflowed(self) -> bool:
        return self.made("exp", lambda row: not row.any())

    def reject(self, *findings: tuple[object, str]) -> None:
        """Reject a wrong result. Each finding pairs evidence with the mistake that it shows."""
        named = next((words for is_seen, words in findings if is_seen), "")
        facts = contrast(f"`{self.call}`", self.result, self.truth.float())
        found, truth = self.result.double(), self.truth
        is_right = found.shape == truth.shape and et.allclose(found, truth, 1e-4, 1e-6)
        require(is_right, f"{facts} {named}".strip())


def _require_plain_rows(name: str, function: _OnRows) -> None:
    """Before any large score: is it the student's own formula, and right for small ones?"""
    # Square, so that a missing keepdim gives wrong numbers and no error about shapes.
    trial = _Trial(name, function, [[1.0, 2.0, 3.0], [0.5, -1.0, 0.0], [4.0, 4.0, 1.0]])
    require(
        not {"softmax", "log_softmax", "logsumexp"} & trial.ops,
        "That calls a built-in which does the shift for you. Build it from exp and reductions.",
    )
    x = trial.x.detach().double()
    tops, flat_tops = x.amax(1, keepdim=True), x.amax(1)
    keepdim = "Pass keepdim=True: without it, the rows' results are broadcast along the columns."
    along = "That sums over the wrong elements. A row's sum runs along dim=1."
    shift = "The top and the bottom of the fraction must get the same shift."
    mistakes = []
    for top in (0 * x, tops, flat_tops, x.amax(0), x.max()):
        terms = (x - top).exp()
        sums = terms.sum(1, keepdim=True)
        mistakes += [(terms / terms.sum(0), along), (terms / terms.sum(), along)]
        mistakes += [(terms / terms.sum(1), keepdim)]
        mistakes += [(x.exp() / sums, shift), (terms / x.exp().sum(1, keepdim=True), shift)]
    mistakes += [(_logs(x - flat_tops).exp(), keepdim)]
    found = trial.result.exp() if name == "log_softmax" else trial.result
    trial.reject(*((same(found, value), words) for value, words in mistakes))
    _Trial(name, function, [[1.0, 2.0, 3.0], [0.0, -4.0, 2.0]]).reject()


def _require_large_scores(name: str, function: _OnRows) -> None:
    high, low = [1001.0, 1002.0, 1003.0], [-1003.0, -1002.0, -1001.0]
    clamps = "Clamping changes the differences between scores, and only a shift keeps them."
    for row in (high, low):
        trial = _Trial(name, function, [row])
        trial.reject(
            (trial.overflowed(), "`exp` overflows. Shift the scores down before it."),
            (
                trial.underflowed(),
                "Every term underflows to 0. Choose the shift so that at least one term does not.",
            ),
            (any(op.startswith("clamp") for op in trial.ops), clamps),
        )
    trial = _Trial(name, function, [high, low])
    shared = (
        "Each row is right alone, but here the terms of one leave float32's range. Each row needs "
        "its own shift."
    )
    trial.reject((trial.overflowed() or trial.underflowed(), shared))


_STILL_ABOVE = (
    "`exp` overflows. After a shift by the mean or the minimum, some scores are still far above 0. "
    "Which shift leaves none above 0?"
)


@exercise
def stable_softmax(softmax: _OnRows) -> str:
    """Softmax along the rows of a matrix, for scores of any size."""
    _require_plain_rows("softmax", softmax)
    _require_large_scores("softmax", softmax)
    trial = _Trial("softmax", softmax, [[-500.0, 499.0, 500.0], [7.0, 300.0, -2.0]])
    trial.reject((trial.overflowed(), _STILL_ABOVE))
    return "The largest term is exactly 1, so nothing overflows and the sum is at least 1."


@exercise
def stable_log_softmax(log_softmax: _OnRows) -> str:
    """The logarithm of softmax, with its gradient, where a probability underflows."""
    _require_plain_rows("log_softmax", log_softmax)
    _require_large_scores("log_softmax", log_softmax)
    trial = _Trial("log_softmax", log_softmax, [[0.0, 1000.0]])
    trial.reject(
        (trial.overflowed(), _STILL_ABOVE),
        (
            trial.made("log", lambda row: np.isneginf(row).any()),
            "`log` got a probability that had already underflowed. Use log(a / b) = log(a) - "
            "log(b), and simplify log(exp(...)) on paper.",
        ),
        (
            trial.made("log", lambda row: (row < -1).any()),
            "`log` got a tiny number in place of the probability. A small constant or a clamp "
            "hides the infinity, but caps the loss and leaves no gradient.",
        ),
    )
    require(
        trial.result.requires_grad,
        "The values are right, but the result requires no gradient. Keep the scores in the graph.",
    )
    (-trial.result[0, 0]).backward()
    expect(f"The gradient of `-{trial.call}[0, 0]`", trial.x.grad, [[-1.0, 1.0]])
    return "A score of 0 against 1000 gives a loss of exactly 1000, and its gradient is -1."


@exercise
def loss_scaling(gradient: Callable[[_OnRows, Tensor, float], Tensor]) -> str:
    """The true gradient of a loss whose backward pass goes through float16."""
    _require_scaled(gradient, et.tensor([1e-3, 1e-8, 1e-9]), 2.0**16)
    _require_scaled(gradient, et.tensor([20.0, 1e-8]), 2.0**10)
    return "A gradient of 1e-9 has come through float16, whose smallest number is 6e-8."


def _require_scaled(
    gradient: Callable[[_OnRows, Tensor, float], Tensor], true: Tensor, scale: float
) -> None:
    in_float16: list[Tensor] = []

    def loss_of(w: Tensor) -> Tensor:
        if (narrow := w.half()).requires_grad:
            narrow.register_hook(in_float16.append)
        return (narrow.float() * true).sum()

    no_backward = "No gradient came back through `loss_of`. Call `backward` on the loss."
    with tried(case := f"With scale={scale:g}"):
        try:
            found = gradient(loss_of, et.ones(len(true), requires_grad=True), scale)
        except (AttributeError, TypeError) as error:
            require(in_float16 or "'NoneType'" not in str(error), no_backward)
            raise
    require(in_float16, no_backward)
    found = tensor_from("scaled_gradient", found)
    require(
        found.dtype is not et.float16,
        "The gradient is float16. Divide by the scale in float32, where the result does not "
        "underflow.",
    )
    late = (
        "The small gradients underflow during the backward pass, and no factor brings a 0 back: "
        "scale up before backward, and down only after it."
    )
    expect(
        f"{case}, the gradient",
        found,
        true,
        *([(found, late)] if not in_float16[-1].all() else []),
        (true * scale, f"That is {scale:,.0f} times too large. Divide the scale out again."),
        (true / scale, "The scale is divided out twice."),
        tolerance=0.01,
    )
