"""The checks of lesson 3: how does one op pass a gradient back?"""

from collections.abc import Callable, Sequence

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.autograd import Function
from edutensor.course.checking import exercise, require

__all__ = ["hypot", "matmul", "one_rule", "revealing_input", "softplus", "stretched_input"]


@exercise
def one_rule(x_grad: Sequence[float]) -> str:
    """What squaring passes back, when it is handed a gradient."""
    x = et.tensor([1.0, 2.0, 3.0], requires_grad=True)
    (truth,) = _gradients(x**2, [x], et.tensor([1.0, 10.0, 0.0]))
    require(
        list(x_grad) != [2, 4, 6],
        "That is the op's own derivative, 2x. The chain rule multiplies it by `grad`.",
    )
    require(
        list(x_grad) == truth.tolist(),
        "Multiply each element of `grad` by the derivative of x² there, not its value.",
    )
    return "The loss does not care about y[2], so it does not care about x[2], however steep x² is."


@exercise
def stretched_input(bias_grad: Sequence[float]) -> str:
    """The gradient of a bias that was broadcast over four rows."""
    bias = et.zeros(3, requires_grad=True)
    (truth,) = _gradients(et.ones(4, 3) + bias, [bias], et.ones(4, 3))
    require(
        np.shape(bias_grad) == truth.shape,
        "A gradient has the shape of the tensor that it is for, and `bias` has three elements.",
    )
    require(
        list(bias_grad) == truth.tolist(),
        "Each use of a number adds to its gradient. If bias[0] grew by 1, how much would the sum?",
    )
    return "Each element was used four times, so four gradients add up."


@exercise
def softplus(function: type[Function]) -> str:
    """A `Function` for log(1 + exp(x)), with the right derivative."""
    hint = "The derivative of log(u) is 1/u, times the derivative of what is inside the log."
    _match(function, lambda x: (1 + x.exp()).log(), _leaves((2, 3)), hint)
    return "The slope of softplus is the sigmoid: near 0 on the left, and near 1 on the right."


@exercise
def hypot(function: type[Function]) -> str:
    """A `Function` for sqrt(a² + b²), with both derivatives."""
    hint = "The square root's derivative has a factor of 1/2, and the square's a factor of 2."
    _match(function, lambda a, b: (a * a + b * b).sqrt(), _leaves((2, 3), (2, 3)), hint)
    return "Four ops have become one node. That is how libraries save time and memory."


@exercise
def revealing_input(suspect: type[Function], a: Sequence[Sequence[float]]) -> str:
    """A square matrix on which the faulty product fails its gradient check."""
    require(np.shape(a) == (2, 2), "Give a 2×2 matrix, as a list of two rows.")
    inputs = [et.tensor(a, dtype=et.float64, requires_grad=True), *_leaves((2, 2))]
    require(
        not et.allclose(inputs[0], inputs[0].T),
        "The test passes with that too. Like the first `a`, it is its own transpose.",
    )
    require(
        not et.autograd.gradcheck(suspect.apply, inputs, raise_exception=False),
        "That matrix should show the fault. Have you mended `Suspect` already? Put the fault back "
        "for now: mending it is the next exercise.",
    )
    return "A symmetric matrix cannot show a missing transpose. Nor can `eye`, `ones` or `zeros`."


@exercise
def matmul(function: type[Function]) -> str:
    """A `Function` for the matrix product, right for square matrices and for others."""
    hint = (
        "b[k, m] reaches row n of the result through a[n, k], so the sum must run down the columns "
        "of `a`. A transpose turns columns into rows; a reshape does not."
    )
    try:
        _match(function, et.matmul, _leaves((4, 2), (2, 3)), hint)
    except RuntimeError as error:
        raise AssertionError(
            "With `a` of shape (4, 2) and `b` of shape (2, 3), `backward` fails. Is a transpose "
            f"missing, or on the wrong side?\n{error}"
        ) from None
    _match(function, et.matmul, _leaves((3, 3), (3, 3)), hint)
    return "Backward through a product is two more products: twice the work of going forward."


def _leaves(*shapes: tuple[int, int]) -> list[Tensor]:
    """Irregular values, which leave the student's own random numbers as they were."""
    random = np.random.default_rng(3)
    return [et.tensor(random.normal(size=shape), requires_grad=True) for shape in shapes]


def _gradients(result: Tensor, inputs: list[Tensor], grad: Tensor) -> list[Tensor]:
    found = et.autograd.grad(result, inputs, grad, allow_unused=True)
    require(all(each is not None for each in found), "Return a gradient for each input, not None.")
    return [each for each in found if each is not None]


def _match(
    function: type[Function], reference: Callable[..., Tensor], inputs: list[Tensor], hint: str
) -> None:
    """Compare a `Function` with the library's ops, and tell the usual faults apart."""
    result, expected = function.apply(*inputs), reference(*inputs)
    require(
        et.is_tensor(result) and result.shape == expected.shape and et.allclose(result, expected),
        "`forward` does not return the right values. Mend that before `backward`.",
    )
    grad = et.arange(2.0, expected.numel() + 2, dtype=et.float64).reshape(expected.shape)
    answers = _gradients(result, inputs, grad)

    def agree(truths: list[Tensor]) -> list[bool]:
        pairs = zip(answers, truths, strict=True)
        return [a.shape == b.shape and et.allclose(a, b) for a, b in pairs]

    truths = _gradients(expected, inputs, grad)
    if not all(agree(truths)):
        require(
            not any(agree(_gradients(reference(*inputs), inputs, et.ones_like(grad)))),
            "That is the op's own derivative, but it ignores `grad`. It would be right only if "
            "the loss were the plain sum of the result. Multiply each by what is handed in.",
        )
        require(
            not all(agree(truths[::-1])),
            "The two gradients are swapped. Return them in the order of the inputs.",
        )
        raise AssertionError(f"The gradient has the right shape, and wrong values. {hint}")
