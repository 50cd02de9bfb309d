"""The checks of lesson 1: what happens when I run one line?"""

import math
from collections.abc import Callable

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require

__all__ = ["dtypes", "gradients", "ops_and_nodes", "slope", "unbroken_graph"]


def _leaves() -> list[Tensor]:
    """The lesson's w, b, x and y."""
    weights = [et.tensor(value, requires_grad=True) for value in (2.0, 1.0)]
    return [*weights, et.tensor(3.0), et.tensor(20.0)]


def _loss(w: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return (w * x + b - y / 10) ** 2


@exercise
def dtypes(whole: et.dtype, mixed: et.dtype, from_array: et.dtype) -> str:
    """The dtypes that a list of ints, a mixed list and a numpy array are given."""
    require(
        all(isinstance(answer, et.dtype) for answer in (whole, mixed, from_array)),
        "Answer with dtypes, such as et.int64, without quotes.",
    )
    require(
        whole is et.tensor([1, 2, 3]).dtype,
        "`whole`: integers stay integers. Nothing makes them floats unless you ask.",
    )
    require(
        mixed is et.tensor([1, 2.5]).dtype,
        "`mixed`: a tensor has one dtype for all its elements, and it must hold 2.5. Which one do "
        "Python's floats get?",
    )
    require(
        from_array is et.tensor(np.array([1, 2.5])).dtype,
        "`from_array`: numpy made that array first, with its own default, and a tensor keeps it.",
    )
    return "That is how float64 slips into a float32 model: by way of numpy."


@exercise
def ops_and_nodes(ops: int, nodes: int) -> str:
    """How many ops the line runs, and how many of them join the graph."""
    leaves = _leaves()
    with et.record() as recording:
        _loss(*leaves)
    ran = [event for event in recording.events if event.kind == "op"]
    tracked = sum(event.tracked for event in ran)
    require(
        ops == len(ran),
        "`ops`: the library never sees the whole line. Python calls it once for each operator, "
        "** included. Count them.",
    )
    require(
        nodes <= tracked,
        "Not every op leaves a node, and a leaf is not one. Is there an op with no input that "
        "wants a gradient?",
    )
    require(
        nodes == tracked,
        "`nodes`: wanting a gradient is passed on. `w * x` wants one because w does, and so does "
        "all that is computed from it.",
    )
    return "`y / 10` touches neither w nor b, so no gradient will ever need to pass through it."


@exercise
def gradients(w_grad: float, b_grad: float) -> str:
    """The gradients of the line's loss, by the chain rule."""
    w, b, x, y = _leaves()
    _loss(w, b, x, y).backward()
    require(
        b.grad is not None and b_grad == b.grad.item(),
        "`b_grad`: start with the square. Its derivative is twice its input, whose value is in the "
        "picture. Adding and subtracting then pass that on to b as it is.",
    )
    require(
        w_grad != b_grad,
        "`w_grad`: the way to w has one more op than the way to b. Go through `w * x` too.",
    )
    require(
        w.grad is not None and w_grad == w.grad.item(),
        "`w_grad`: the derivative of `w * x` with respect to w is the other factor. Multiply the "
        "gradient that arrives by that.",
    )
    return "The square sends back 2 × 5 = 10, and the product multiplies that by x = 3."


@exercise
def slope(slope: Callable[[Callable[[Tensor], Tensor], float], float]) -> str:
    """A function that gives the derivative of any `f` at a number."""
    answer: object = slope(lambda t: t**3, 2.0)
    require(not et.is_tensor(answer), "That is a tensor. Take the number out with .item().")
    require(answer is not None, "That returns None. The gradient is in the leaf, after backward.")
    require(answer != 8, "That is the value of f. Its derivative is in the leaf, after backward.")
    require(
        answer == 12,
        f"The slope of t ** 3 at 2 is 12, but yours is {answer}. Nudging the input only estimates "
        "it: `backward` leaves the exact slope in the leaf's `.grad`.",
    )
    require(
        math.isclose(slope(lambda t: t.sin(), 1.0), math.cos(1), rel_tol=1e-5),
        "The first function came out right, and sin did not. Make a new leaf in each call.",
    )
    try:
        at_integer = slope(lambda t: t * t, 3)
    except RuntimeError:
        at_integer = None
    require(
        at_integer == 6,
        "It works at 2.0 but not at 3. An integer cannot change by a tiny amount, so an integer "
        "tensor has no gradient. Make the number a float first.",
    )
    return "That is automatic differentiation: exact, and with no formula for the derivative."


@exercise
def unbroken_graph(model_loss: Callable[[Tensor, Tensor, Tensor], Tensor]) -> str:
    """The model's loss, with a way back to both of its weights."""
    w, v = et.tensor(0.5, requires_grad=True), et.tensor(2.0, requires_grad=True)
    loss = model_loss(w, v, et.tensor(3.0))
    hidden = math.tanh(1.5)
    require(
        math.isclose(loss.item(), (2 * hidden - 1) ** 2, rel_tol=1e-4),
        "The loss has changed. The model must still take the tanh of w * x.",
    )
    loss.backward()
    expected = 2 * (2 * hidden - 1) * 2 * (1 - hidden**2) * 3
    require(
        w.grad is not None and math.isclose(w.grad.item(), expected, rel_tol=1e-4),
        "w gets no gradient from the loss. Where on its way does the value stop being a tensor? "
        "A Python float has no history, and wrapping it in a tensor again only starts a new leaf.",
    )
    return "Only tensor ops leave nodes. `.item()`, `math` and numpy all step outside the graph."
