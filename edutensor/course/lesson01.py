"""The checks of lesson 1: what happens when I run one line?"""

import math
from collections.abc import Callable

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import KEEP_THE_GRAPH, expect, number_from, predicted, tensor_from

__all__ = ["dtypes", "gradients", "ops_and_nodes", "slope", "unbroken_graph"]

_Function = Callable[[Tensor], Tensor]


def _leaves() -> list[Tensor]:
    """The lesson's w, b, x and y."""
    weights = [et.tensor(value, requires_grad=True) for value in (2.0, 1.0)]
    return [*weights, et.tensor(3.0), et.tensor(20.0)]


def _loss(w: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return (w * x + b - y / 10) ** 2


@exercise
def dtypes(whole: et.dtype, mixed: et.dtype, from_array: et.dtype) -> str:
    """The dtypes that a list of ints, a mixed list and a numpy array are given."""
    are_dtypes = all(isinstance(answer, et.dtype) for answer in (whole, mixed, from_array))
    require(are_dtypes, "Answer with edutensor's dtypes, such as et.int64, without quotes.")
    how = "The paragraph above has the rule."
    no_floats = "integers stay integers. Nothing makes them floats unless you ask."
    floats = (et.float32, no_floats), (et.float64, no_floats)
    predicted("whole", whole, et.tensor([1, 2, 3]).dtype, *floats, how=how)
    predicted(
        "mixed",
        mixed,
        et.tensor([1, 2.5]).dtype,
        (et.int64, "a tensor has one dtype for all its elements, and it must hold 2.5."),
        (et.float64, "that is numpy's choice for Python's floats. What is edutensor's?"),
        how=how,
    )
    predicted(
        "from_array",
        from_array,
        et.tensor(np.array([1, 2.5])).dtype,
        (et.float32, "numpy made that array first, with its own default, and a tensor keeps it."),
        how=how,
    )
    return "numpy arrays are the usual way in which float64 gets into a float32 model."


@exercise
def ops_and_nodes(ops: int, nodes: int) -> str:
    """How many ops the line runs, and how many of them join the graph."""
    leaves = _leaves()
    with et.record() as recording:
        _loss(*leaves)
    ran = [event for event in recording.events if event.kind == "op"]
    predicted(
        "ops",
        ops,
        len(ran),
        (1, "the library never sees the whole line. Python calls it once for each operator."),
        how="Each of `*`, `+`, `/`, `-` and `**` is one.",
    )
    every = "Not every op leaves a node. Is there an op none of whose inputs requires a gradient?"
    predicted(
        "nodes",
        nodes,
        sum(event.tracked for event in ran),
        (len(ran), every),
        (2, "requiring a gradient is passed on: from w to `w * x`, and to all that follows."),
        how="An op leaves one if any input requires a gradient. A leaf is not a node.",
    )
    return "`y / 10` depends on neither w nor b, so no gradient will ever need to pass through it."


@exercise
def gradients(w_grad: float, b_grad: float) -> str:
    """The gradients of the line's loss, by the chain rule."""
    w, b, x, y = _leaves()
    _loss(w, b, x, y).backward()
    predicted(
        "b_grad",
        b_grad,
        b.grad,
        (1, "that leaves out the square, through which the gradient comes first."),
        (5, "that is the input of the square. What is the derivative of u² with respect to u?"),
        (25, "that is the loss itself, and not its derivative."),
        how="The square sends back twice its input. Adding and subtracting pass that on as it is.",
    )
    predicted(
        "w_grad",
        w_grad,
        w.grad,
        (10, "the path to w has one more op than the path to b. Go through `w * x` too."),
        (20, "the derivative of `w * x` with respect to w is the other factor, and not w."),
        (3, "that is the derivative of `w * x` alone. Multiply by the gradient that arrives."),
        how="The gradient that reaches b also reaches `w * x`, which multiplies it by x.",
    )
    return "The square sends back 2 × 5 = 10, and the product multiplies that by x = 3."


class _TracedFunction:
    """A function that notes what it is called on, and whether a gradient comes back through it."""

    def __init__(self, f: _Function) -> None:
        self.f, self.went_back = f, False
        self.inputs: list[Tensor] = []

    def __call__(self, t: Tensor) -> Tensor:
        self.inputs.append(t)
        result = self.f(t)
        if et.is_tensor(result) and result.requires_grad:
            result.register_hook(lambda _: setattr(self, "went_back", True))
        return result

    def require_autograd(self) -> None:
        """Name the first step of the recipe that was seen to be missing."""
        require(self.inputs, "`slope` never calls `f`. The graph is a record of what ran.")
        require(
            len({float(t) for t in self.inputs}) == 1,
            "That calls `f` at several points. A finite difference only estimates the slope: "
            "`backward` leaves the exact one in the leaf's `.grad`.",
        )
        require(any(map(et.is_tensor, self.inputs)), "`f` got a plain number. Give it a tensor.")
        require(
            any(et.is_tensor(t) and t.requires_grad for t in self.inputs),
            "`f` got a tensor that requires no gradient. Make the leaf with requires_grad=True.",
        )
        require(
            self.went_back,
            "No gradient came back through `f`, so the leaf's `.grad` is still None. Call "
            "`.backward()` on the value of f.",
        )


def _slope_by(slope: Callable[[_Function, float], float], f: _Function, at: float) -> float:
    watched = _TracedFunction(f)
    try:
        answer = slope(watched, at)
    except (AttributeError, TypeError) as error:
        if "'NoneType'" in str(error) and watched.inputs:
            watched.require_autograd()
        raise
    watched.require_autograd()
    return number_from("slope", answer)


@exercise
def slope(slope: Callable[[Callable[[Tensor], Tensor], float], float]) -> str:
    """A function that gives the derivative of any `f` at a number."""
    cases: list[tuple[str, _Function, float, float]] = [
        ("t ** 3", lambda t: t**3, 2.0, 12.0),
        ("t.sin()", lambda t: t.sin(), 1.0, math.cos(1)),
        ("5 * t.exp()", lambda t: 5 * t.exp(), -0.5, 5 * math.exp(-0.5)),
        ("t * t", lambda t: t * t, 3.0, 6.0),
    ]
    none = (
        "Something on that line is None. `backward()` returns nothing, and only a leaf keeps its "
        "`.grad`: read it from the tensor that you gave to `f`."
    )
    for code, f, at, truth in cases:
        with tried(f"For {code} at {at}", {"'NoneType'": none}):
            answer = _slope_by(slope, f, at)
        expect(
            f"The slope of {code} at {at}",
            answer,
            truth,
            (at, "That is the leaf's own value. Its gradient is in its `.grad`."),
            (f(et.tensor(at)), "That is the value of f. The derivative is in the leaf's `.grad`."),
        )
    integer = (
        "An integer cannot change by a tiny amount, so an integer tensor has no gradient. Make the "
        "number a float first."
    )
    with tried("It works at 3.0, but at 3", {"int64": integer}):
        expect("The slope of t * t at 3", _slope_by(slope, lambda t: t * t, 3), 6.0)
    return "That is automatic differentiation: exact, and with no formula for the derivative."


@exercise
def unbroken_graph(model_loss: Callable[[Tensor, Tensor, Tensor], Tensor]) -> str:
    """The model's loss, with a gradient path to both of its weights."""
    advice = KEEP_THE_GRAPH | {
        "not a float": "This op needs a tensor, and a new one would be a leaf with no history. "
        "Give it the tensor that the float was taken from."
    }
    for values in ((0.5, 2.0, 3.0), (-0.25, 1.5, 2.0)):
        w, v = (et.tensor(value, requires_grad=True) for value in values[:2])
        x, at = et.tensor(values[2]), f"At (w, v, x) = {values}"
        with tried(at, advice):
            loss = tensor_from("model_loss", model_loss(w, v, x))
        truth = (v * (w * x).tanh() - 1) ** 2
        no_tanh = (v * w * x - 1) ** 2, "The loss has changed: the tanh is gone."
        expect(f"{at}, the loss", loss.squeeze(), truth, no_tanh)
        if loss.requires_grad:
            loss.backward()
        for name, weight, grad in zip("wv", (w, v), et.autograd.grad(truth, (w, v)), strict=True):
            require(
                weight.grad is not None,
                f"{name} gets no gradient from the loss. Where is its value converted to "
                "something that is not a tensor? A Python float has no history, and a tensor made "
                "from one is a new leaf.",
            )
            expect(f"{at}, {name}.grad", weight.grad, grad)
    return "Only tensor ops create nodes. `.item()`, `math` and numpy all cut the graph."
