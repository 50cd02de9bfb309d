"""The linear layer, in which every output is a weighted sum of all the inputs.

It is one op rather than a transpose, a product and a sum. That keeps the graph small, and lets the
weight's gradient come out in the weight's own layout, ready for the optimizer.
"""

from __future__ import annotations

import math
from typing import Any

from edutensor.core import dtypes, launch
from edutensor.core.array import Array
from edutensor.core.dtypes import DTypeLike
from edutensor.core.op import MATMUL, SUM, Op
from edutensor.nn import errors, init
from edutensor.nn.modules.lazy import _Lazy
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.factories import empty
from edutensor.ops.linalg import dense_matmul
from edutensor.ops.subclasses import overridable
from edutensor.registry import DeviceLike


def _with_column(matrix: Array, column: Array | int) -> Array:
    rows, width = matrix.shape
    out = Array.empty((rows, width + 1), matrix.dtype, matrix.device)
    launch.elementwise("copy", matrix, out=out.narrow(1, 0, width))
    launch.elementwise("copy", column, out=out.restride((rows,), (width + 1,), width))
    return out


def _linear(x: Array, weight: Array, bias: Array | None) -> Array:
    if len(batch := x.shape[:-1]) != 1:  # one tall product is quicker than many small ones
        rows = launch.reshape(x, (math.prod(batch), x.shape[-1]))
        return launch.reshape(_linear(rows, weight, bias), (*batch, weight.shape[0]))
    if bias is not None and x.dtype in (dtypes.float16, dtypes.bfloat16):
        # To round only once, the bias joins the product as the weight of an input that is always 1.
        x, weight, bias = _with_column(x, 1), _with_column(weight, bias), None
    out = launch.matmul(x, weight.permute((1, 0)))
    return out if bias is None else launch.elementwise("add", out, bias, out=out)


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


LINEAR = Op(
    "linear",
    _linear,
    x=lambda grad, weight: dense_matmul(grad, weight),
    weight=lambda grad, x: MATMUL(_rows(grad).mT, _rows(x)),
    bias=lambda grad: SUM(_rows(grad), (0,), False),
)


@overridable
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight of shape `(out_features, in_features)`."""
    errors.check_alike("linear", input=input, weight=weight, bias=bias)
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise errors.wrong_features(input, weight)
    errors.check_shape("linear", weight.shape[:1], bias=bias)
    return LINEAR(input, weight, bias)


class WeightedSum(Module):
    """What `Linear` and the convolutions share: a weight, and a bias for each output."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        shape: tuple[int, ...],
        outputs: int,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        if bias not in (True, False, None):
            raise TypeError(f"bias is True or False, not {bias!r}.")
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        offsets = Parameter(empty(outputs, device=device, dtype=dtype)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights, uniformly from ±1/√n, where n inputs reach each output."""
        inputs = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(inputs) if inputs else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(WeightedSum):
    """Maps `(..., in_features)` to `(..., out_features)` by a matrix and a bias."""

    _shown = ("in_features", "out_features")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        super().__init__((out_features, in_features), out_features, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class NonDynamicallyQuantizableLinear(Linear):
    """The `out_proj` of attention. As in PyTorch, a test such as `type(m) is Linear` skips it."""


class Identity(Module):
    """Returns its input. It stands in for any layer, so it accepts any layer's arguments."""

    _takes_settings = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class LazyLinear(_Lazy, Linear):
    """`Linear` without `in_features`."""

    _input_axis = -1
