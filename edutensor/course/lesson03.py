"""The checks of lesson 3: how does one op pass a gradient back?"""

from collections.abc import Callable, Sequence

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.autograd import Function
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import expect, plain, predicted, same, shown

__all__ = ["hypot", "matmul", "one_rule", "revealing_input", "softplus", "stretched_input"]


@exercise
def one_rule(x_grad: Sequence[float]) -> str:
    """What squaring passes back, when it is handed a gradient."""
    x = et.tensor([1.0, 2.0, 3.0], requires_grad=True)
    predicted(
        "x_grad",
        x_grad,
        et.autograd.grad(x**2, x, et.tensor([1.0, 10.0, 0.0]))[0],
        ([2, 4, 6], "that is the op's own derivative, 2x. The chain rule multiplies it by `grad`."),
        ([1, 40, 0], "multiply each element of `grad` by the derivative of x², not its value."),
        ([1, 10, 0], "that is `grad` as it arrives. The op multiplies it by its own derivative."),
        how="Each element is that of `grad`, times 2x there.",
    )
    return "The gradient of y[2] is 0, so that of x[2] is 0 too, however steep x² is there."


@exercise
def stretched_input(bias_grad: Sequence[float]) -> str:
    """The gradient of a bias that was broadcast over four rows."""
    bias = et.zeros(3, requires_grad=True)
    shape = "a gradient has the shape of the tensor that it is for, and `bias` has three elements."
    predicted(
        "bias_grad",
        bias_grad,
        et.autograd.grad((et.ones(4, 3) + bias).sum(), bias)[0],
        *((np.full(size, value), shape) for size, value in (((4, 3), 1), (4, 3), ((), 12))),
        ([1, 1, 1], "Each use of a number adds to its gradient. How often is bias[0] used?"),
        how="If bias[0] grew by 1, one element in each of the four rows would.",
    )
    return "Each element was used four times, so four gradients add up."


@exercise
def softplus(function: type[Function]) -> str:
    """A `Function` for log(1 + exp(x)), with the right derivative."""
    outer_only = (
        lambda grad, x: grad / (1 + x.exp()),
        "That is `grad` over 1 + exp(x). The chain rule also needs the derivative of what is "
        "inside the log.",
    )
    for shape in ((3,), (2, 3)):
        _match(function, lambda x: (1 + x.exp()).log(), {"x": shape}, outer_only)
    return "The slope of softplus is the sigmoid: near 0 on the left, and near 1 on the right."


@exercise
def hypot(function: type[Function]) -> str:
    """A `Function` for sqrt(a² + b²), with both derivatives."""

    def length(a: Tensor, b: Tensor) -> Tensor:
        return (a * a + b * b).sqrt()

    mistakes = [
        (
            lambda grad, a, b: 2 * grad * a / length(a, b),
            "That is twice too large: the derivative of a square root has a factor of 1/2.",
        ),
        (
            lambda grad, a, b: grad * a / length(a, b) / 2,
            "That is half of the right value: the derivative of a square has a factor of 2.",
        ),
    ]
    for shape in ((3,), (2, 3)):
        _match(function, length, {"a": shape, "b": shape}, *mistakes)
    return "Four ops have become one node. That is how libraries save time and memory."


@exercise
def revealing_input(suspect: type[Function], a: Sequence[Sequence[float]]) -> str:
    """A square matrix on which the buggy product fails its gradient check."""

    def passes(rows: object) -> bool:
        inputs = [et.tensor(x, dtype=et.float64, requires_grad=True) for x in (rows, b)]
        return et.autograd.gradcheck(suspect.apply, inputs, raise_exception=False)

    b, matrix = [[1, 2], [3, 4]], np.array(plain(a), object)
    require(
        matrix.shape == (2, 2)
        and all(isinstance(x, int | float) and np.isfinite(float(x)) for x in matrix.flat),
        f"Give a 2×2 matrix, as a list of two rows of numbers, and not {shown(a)}.",
    )
    require(
        matrix[0, 1] != matrix[1, 0],
        "The test passes with that too. Like the first `a`, it is its own transpose.",
    )
    require(
        not passes(b),
        "That matrix should show the bug. Have you fixed `Suspect` already? Put the bug back "
        "for now: fixing it is the next exercise.",
    )
    require(
        not passes(matrix.tolist()),
        "The test passes with that too: its gradients are off by less than the test's tolerance.",
    )
    return "A symmetric matrix cannot show a missing transpose. Nor can `eye`, `ones` or `zeros`."


@exercise
def matmul(function: type[Function]) -> str:
    """A `Function` for the matrix product, right for square matrices and for others."""
    mistakes = [
        (
            lambda grad, a, b: a @ grad,
            "That is what `a @ grad` gives. b[k, m] reaches row n of the result through a[n, k], "
            "so the sum must run down the columns of `a`. A reshape cannot turn those into rows.",
        ),
        (
            lambda grad, a, b: grad.T @ a,
            "That is its transpose, so the `.T` is on the wrong side. Which shape must it have?",
        ),
    ]
    _match(function, et.matmul, {"a": (2, 2), "b": (2, 2)}, *mistakes)
    _match(function, et.matmul, {"a": (4, 2), "b": (2, 3)})
    return "Backward through a product is two more products: twice the work of going forward."


def _match(
    function: type[Function],
    reference: Callable[..., Tensor],
    shapes: dict[str, tuple[int, ...]],
    *mistakes: tuple[Callable[..., Tensor], str],
) -> None:
    """Compare a `Function` with the library's ops. A mistake is a rule of `grad` and the inputs."""
    random = np.random.default_rng(3)
    values = [random.uniform(-2, 2, shape).round(1) for shape in shapes.values()]
    inputs = [et.tensor(each, requires_grad=True) for each in values]
    given = (f"{name} = {shown(x)}" for name, x in zip(shapes, inputs, strict=True))
    case = f"With {', '.join(given)}"
    advice = {
        "NoneType": "Something there is None. Is a `return` missing?",
        "got 0)": "Nothing was saved. `forward` must call `ctx.save_for_backward`.",
    }
    with tried(case, advice):
        result = function.apply(*(x.clone() for x in inputs))
    require(result is not None, "`forward` returns None. Is a `return` missing?")
    expect(f"{case}, the result of `forward`", result, expected := reference(*inputs))

    grad = et.arange(2.0, expected.numel() + 2, dtype=et.float64).reshape(expected.shape)
    case += f" and grad = {shown(grad)}"
    with tried(case, advice):
        answers = et.autograd.grad(result, inputs, grad.clone(), allow_unused=True)
    truths = et.autograd.grad(expected, inputs, grad, retain_graph=True)
    own = et.autograd.grad(expected, inputs, et.ones_like(grad))
    swapped = "The two gradients are swapped. Return them in the order of the inputs."
    require(len(answers) == 1 or not same(answers[::-1], truths), swapped)
    for name, answer, truth, without_grad in zip(shapes, answers, truths, own, strict=True):
        require(answer is not None, f"`backward` gives None for {name}. Is a `return` missing?")
        expect(
            f"{case}, the gradient for {name}",
            answer,
            truth,
            (
                without_grad,
                "That is the op's own derivative, and ignores `grad`. It would be right only if "
                "the loss were the plain sum of the result. Multiply it by `grad`.",
            ),
            *((rule(grad, *inputs), words) for rule, words in mistakes),
        )
