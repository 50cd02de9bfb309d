"""`gradcheck` tests a derivative by its definition: nudge each input, and watch the outputs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edutensor import core
from edutensor.autograd.gradients import grad
from edutensor.autograd.modes import enable_grad
from edutensor.core import dtypes, launch

if TYPE_CHECKING:
    from edutensor.ops import Tensor


class GradcheckError(RuntimeError):
    """The gradient from backward is not the one that finite differences give."""


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare backward with central differences, for every input that requires a gradient.

    Use float64 inputs. A mismatch names the argument, the element and both values.
    """
    args = [inputs] if isinstance(inputs, core.Tensor) else list(inputs)
    checked: dict[int, Any] = {
        i: x for i, x in enumerate(args) if isinstance(x, core.Tensor) and x.requires_grad
    }
    if not checked:
        raise ValueError("gradcheck needs at least one input with requires_grad=True.")
    if any(x.dtype is not dtypes.float64 for x in checked.values()):
        warnings.warn("gradcheck is likely to fail unless inputs are float64.", stacklevel=2)

    def outputs() -> list[Any]:
        with enable_grad():
            result = func(*args)
        results = result if isinstance(result, tuple | list) else [result]
        return [y for y in results if isinstance(y, core.Tensor) and y.dtype.is_floating_point]

    if not (results := outputs()):
        raise ValueError("gradcheck needs a function that returns a floating-point tensor.")
    for position, x in checked.items():
        nudged = _by_differences(outputs, x, eps)
        for number, (y, expected) in enumerate(zip(results, nudged, strict=True)):
            actual = _by_backward(y, x)
            wrong = np.argwhere(~np.isclose(actual, expected, rtol, atol))
            if len(wrong) and raise_exception:
                at = tuple(wrong[0].tolist())
                raise GradcheckError(
                    f"The derivative of output {number} at {list(at[x.ndim :])} with respect to "
                    f"argument {position} at {list(at[: x.ndim])} is {expected[at]:.6g} by finite "
                    f"differences, but backward gives {actual[at]:.6g}. "
                    f"{len(wrong)} of {actual.size} derivatives differ."
                )
            if len(wrong):
                return False
    return True


def _values(x: Tensor) -> NDArray[Any]:
    return np.array(launch.download(x._array, "gradcheck"))


def _by_differences(
    outputs: Callable[[], list[Tensor]], x: Tensor, eps: float
) -> list[NDArray[Any]]:
    """For each output, its Jacobian: the axes of `x`, and then its own."""
    jacobians = [np.zeros(x.shape + y.shape) for y in outputs()]
    original, values = x._array, _values(x)
    try:
        for index in np.ndindex(x.shape):
            for step in (eps, -eps):
                nudged = values.copy()
                nudged[index] += step
                x._array = launch.upload(nudged, x.device, "gradcheck")
                for jacobian, y in zip(jacobians, outputs(), strict=True):
                    with np.errstate(invalid="ignore"):
                        jacobian[index] += _values(y).astype(np.float64) / (2 * step)
    finally:
        x._array = original
    return jacobians


def _by_backward(y: Tensor, x: Tensor) -> NDArray[Any]:
    """The same Jacobian, from one backward for each element of the output."""
    jacobian = np.zeros(x.shape + y.shape)
    for index in np.ndindex(y.shape) if y.requires_grad else ():
        seed = np.zeros(y.shape, y.dtype.numpy)
        seed[index] = 1
        start: Any = core.Tensor(launch.upload(seed, y.device, "gradcheck"))
        (row,) = grad(y, x, start, retain_graph=True, allow_unused=True)
        if row is not None:
            jacobian[(..., *index)] = _values(row)
    return jacobian
