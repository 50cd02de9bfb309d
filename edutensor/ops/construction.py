"""How data becomes a tensor: by `tensor(data)`, which copies, or by PyTorch's `Tensor(...)`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.core.errors import Cut
from edutensor.core.events import caller, intercept, state
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.host_data import as_numpy
from edutensor.ops.host_room import room_for
from edutensor.ops.interop.host_memory import can_share, from_numpy
from edutensor.ops.movement import shape_of
from edutensor.ops.options import Layout, Settings, TensorOptions, chosen
from edutensor.ops.size import Size
from edutensor.ops.subclasses import ALIAS
from edutensor.registry import get_default_device, host


def _is_size(x: object) -> bool:
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def as_pytorch_reads(arguments: Sequence[Any]) -> Any:
    """The data that the arguments of PyTorch's old constructors stand for: zeros, for sizes."""
    if len(arguments) == 1 and not _is_size(arguments[0]) and not isinstance(arguments[0], Size):
        return arguments[0]
    shape = shape_of(arguments or [0])
    with room_for(math.prod(shape), 4):
        return np.zeros(shape, np.float32)


def refuse_sizes(*arguments: object) -> None:
    if type(arguments[0]) in (int, float) and type(arguments[1]) in (int, float):
        listed = ", ".join(str(n) for n in arguments if n is not None)
        shaped = f" For a tensor of that shape, use empty({listed}) or zeros({listed})."
        raise TypeError(
            f"A tensor's values go together in one list, as in tensor([{listed}])."
            + shaped * ("." not in listed)
        )


def copied(data: Any, options: TensorOptions) -> Tensor:
    """A new tensor with these values. A copy of a tensor stays on that tensor's device."""
    if state.handlers:
        return intercept("call", partial(_copied, data, options), "tensor", [data])
    return _copied(data, options)


def _copied(data: Any, options: TensorOptions) -> Tensor:
    if is_tensor(data):
        source, device = Tensor(data._array), options.device or data.device
        copy = source._convert(device, options.dtype or data.dtype, "construction")
        out = Tensor((copy.clone() if copy is source else copy)._array)
        out._cut = Cut("tensor(), which copies", caller()) if data.requires_grad else data._cut
    else:
        device = options.device or get_default_device()
        out = Tensor(launch.upload(as_numpy(data, options.dtype), device, "construction"))
    out = out._to_layout(options.layout or Layout.strided)
    return out.requires_grad_(bool(options.requires_grad))


def construct(x: Tensor, data: Any, *more: Any, **settings: Any) -> None:
    """The work of `Tensor(...)`. With data alone, it shares a tensor or a float32 numpy array."""
    if more and not (_is_size(data) and _is_size(more[0])):
        refuse_sizes(data, *more)
    given = list(takewhile(_is_size, (data, *more))) or [data]
    if len(listed := more[len(given) - 1 :]) > 3:
        raise TypeError("Tensor takes data or sizes, and then dtype, device and requires_grad.")
    named = dict(zip(("dtype", "device", "requires_grad"), listed, strict=False))
    options = chosen(Settings(**named, **settings))  # type: ignore[typeddict-item]

    is_alone = options == TensorOptions()
    is_float32 = type(data) is np.ndarray and data.dtype == np.float32 and can_share(data)
    if is_alone and is_tensor(data):
        made = ALIAS(data)
        data._note_view(x)
    elif _is_size(data) and (options.device or get_default_device()).kind == "meta":
        like = copied([], TensorOptions(dtype=dtypes.default).merge(options))
        made = like.new_empty(given, requires_grad=like.requires_grad)  # no zeros on the host
    elif (
        is_alone
        and is_float32
        and dtypes.default is dtypes.float32
        and get_default_device() is host()
    ):
        made = from_numpy(data)
    else:
        made = copied(as_pytorch_reads(given), TensorOptions(dtype=dtypes.default).merge(options))
    if made.layout is not Layout.strided:
        x.__class__, x.__dict__ = type(made), vars(made)
    else:
        x._array, x._cut, x._node = made._array, made._cut, made.grad_fn
        x.requires_grad = made.requires_grad
