"""Stand-ins for the stages that are not being checked. numpy and edutensor do the work.

They refuse what the student's own functions need not accept, such as an axis of -1. Code that
relied on that would pass its stage, and fail in the last one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import edutensor as et
import edutensor.nn.functional as F
from edutensor.projects.framework.bridge import as_numpy, as_op, from_numpy, mirrored, ours
from edutensor.projects.stages import Code


def _named(**functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    for name, function in functions.items():
        function.__name__ = name
    return list(functions.values())


def _counts(numbers: Any) -> tuple[int, ...]:
    """A shape, or a tuple of axes."""
    if min(counts := tuple(numbers), default=0) < 0:
        raise ValueError(f"Sizes and axes are never negative in this framework, unlike {counts}.")
    return counts


def _matmul(a: et.Tensor, b: et.Tensor) -> et.Tensor:
    if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[0]:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise ValueError(f"A matrix product takes the shapes (n, k) and (k, m), not {shapes}.")
    return a @ b


def _broadcast(*tensors: et.Tensor) -> list[et.Tensor]:
    shape = np.broadcast_shapes(*(x.shape for x in tensors))  # our error would suggest `unsqueeze`
    return [x.expand(shape) for x in tensors]


def _places(code: Code, a: Any) -> Any:
    return as_numpy(code.Array(np.arange(len(a.buffer)), a.shape, a.strides, a.offset)).flatten()


def _narrow(code: Code, a: Any, axis: int, start: int, length: int, step: int = 1) -> Any:
    rows = np.moveaxis(as_numpy(a), axis, 0)[start::step][:length]
    return from_numpy(code, np.moveaxis(rows, 0, axis), a.buffer)


def _elementwise(code: Code, function: Any, *arrays: Any) -> Any:
    values = np.broadcast_arrays(*map(as_numpy, arrays))
    return from_numpy(code, function(*(x.flatten() for x in values)).reshape(values[0].shape))


def _op(name: str, function: Callable[..., et.Tensor], count: int = 1) -> Callable[..., Any]:
    def stand_in(code: Code, *args: Any, **settings: Any) -> Any:
        if others := [x for x in args[:count] if not isinstance(x, code.Tensor)]:
            raise TypeError(
                f"`{name}` takes Tensors, but gets the type {type(others[0]).__name__}. "
                "`tensor(data)` makes one from numbers, and `Tensor(a)` from an Array."
            )
        rest = (*args[count:], *settings.values())
        return as_op(code, name, lambda *x: function(*x, *rest), *args[:count])

    stand_in.__name__ = name
    return stand_in


def _backward(code: Code, root: Any) -> None:
    twins = mirrored(code, root)
    leaves = {x: twin for x, twin in twins.items() if not x.parents}
    for x, twin in leaves.items():
        twin.grad = None if x.grad is None else ours(x.grad)
    twins[root].sum().backward()
    for x, twin in leaves.items():
        x.grad = from_numpy(code, twin.grad)


def _start(code: Code, layer: Any, shape: tuple[int, ...], outputs: int) -> None:
    weight = et.nn.init.kaiming_normal_(et.empty(outputs, int(np.prod(shape)) // outputs))
    layer.weight, layer.bias = code.tensor(weight.reshape(shape)), code.tensor([0] * outputs)


def _start_adam(code: Code, adam: Any, parameters: Any, lr: float) -> None:
    adam.twins = {x: ours(x.value, tracked=True) for x in parameters}
    adam.inner = et.optim.Adam(adam.twins.values(), lr)


def _step(code: Code, adam: Any) -> None:
    for x, twin in adam.twins.items():
        twin.grad, x.grad = None if x.grad is None else ours(x.grad), None
    adam.inner.step()
    for x, twin in adam.twins.items():
        x.value = from_numpy(code, twin.detach())


LAYOUT = _named(
    contiguous_strides=lambda code, shape: np.empty(shape, np.uint8).strides,
    positions=_places,
    is_contiguous=lambda code, a: as_numpy(a).flags.c_contiguous,
)
VIEWS = _named(
    permute=lambda code, a, order: from_numpy(
        code, as_numpy(a).transpose(_counts(order)), a.buffer
    ),
    narrow=_narrow,
    reshape=lambda code, a, shape: from_numpy(code, as_numpy(a).reshape(_counts(shape)), a.buffer),
)
BROADCASTING = _named(
    broadcast_shape=lambda code, first, second: np.broadcast_shapes(first, second),
    expand=lambda code, a, shape: from_numpy(code, np.broadcast_to(as_numpy(a), shape), a.buffer),
    elementwise=_elementwise,
)
REDUCTIONS = _named(
    reduce=lambda code, function, a, axes: from_numpy(
        code, function.reduce(as_numpy(a), _counts(axes), keepdims=True)
    ),
    sum_to=lambda code, a, shape: from_numpy(code, ours(a).sum_to_size(tuple(shape))),
    matmul=lambda code, a, b: from_numpy(code, _matmul(ours(a), ours(b))),
)
OUR_OPS: dict[str, tuple[Callable[..., et.Tensor], int]] = {
    **{name: (getattr(et, name), 1) for name in ("exp", "log", "relu")},
    "add": (lambda a, b: et.add(*_broadcast(a, b)), 2),
    "mul": (lambda a, b: et.mul(*_broadcast(a, b)), 2),
    "total": (lambda x, axes: x.sum(_counts(axes), keepdim=True) if axes else x * 1, 1),
    "view": (lambda x, shape: x.reshape(_counts(shape)), 1),
    "transpose": (lambda x, order: x.permute(_counts(order)), 1),
    "dot": (_matmul, 2),
    "windows": (lambda x, n: x.unfold(2, n, 1).unfold(3, n, 1).permute(0, 2, 3, 1, 4, 5), 1),
    "conv2d": (F.conv2d, 2),
    "cross_entropy": (lambda x, labels: F.cross_entropy(x, et.tensor(labels)), 1),
}
*OPS, _WINDOWS, _CONV, _LOSS = (_op(name, *how) for name, how in OUR_OPS.items())
WALK = _named(backward=_backward)
CONVOLUTION = [_WINDOWS, _CONV]
LAYERS = [
    _LOSS,
    *_named(
        Linear__init=lambda code, layer, inputs, outputs, random: _start(
            code, layer, (inputs, outputs), outputs
        ),
        Conv2d__init=lambda code, layer, channels, filters, size, random: _start(
            code, layer, (filters, channels, size, size), filters
        ),
        Linear__forward=lambda code, layer, x: as_op(
            code, "linear", et.addmm, layer.bias, x, layer.weight
        ),
        Conv2d__forward=lambda code, layer, x: as_op(
            code, "conv2d", F.conv2d, x, layer.weight, layer.bias
        ),
    ),
]
ADAM = _named(Adam__init=_start_adam, Adam__step=_step)
