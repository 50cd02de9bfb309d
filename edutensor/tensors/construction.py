"""The one way in which data becomes a tensor. It always copies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import takewhile
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from edutensor.arrays import dtypes, transfer
from edutensor.autograd.cuts import Cut
from edutensor.autograd.variable import is_tensor
from edutensor.events.position import caller
from edutensor.ops.host_data import as_numpy
from edutensor.ops.host_room import room_for
from edutensor.ops.movement import shape_of
from edutensor.registry import get_default_device
from edutensor.tensors.options import Layout, TensorOptions
from edutensor.tensors.size import Size

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


constructor = SimpleNamespace(is_pytorchs=False)
"""`compat.install` sets this. Then `Tensor(data)` gives float32, and `Tensor(3)` three zeros."""


def _is_size(x: object) -> bool:
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def as_pytorch_reads(arguments: Sequence[Any]) -> Any:
    """The data that the arguments of PyTorch's old constructors stand for: zeros, for sizes."""
    if len(arguments) == 1 and not _is_size(arguments[0]) and not isinstance(arguments[0], Size):
        return arguments[0]
    shape = shape_of(arguments or [0])
    with room_for(math.prod(shape), 4):
        return np.zeros(shape, np.float32)


def is_pytorchs_form(data: object, dtype: object) -> bool:
    if not _is_size(data) or not _is_size(dtype):
        refuse_sizes(data, dtype)
    return _is_size(dtype) or (constructor.is_pytorchs and dtype is None)


def converted(*arguments: Any) -> tuple[Any, ...]:
    """PyTorch's arguments of `Tensor`, as ours: data, dtype, device and requires_grad."""
    given = list(takewhile(_is_size, arguments)) or arguments[:1]
    rest = [None if n < len(given) else x for n, x in enumerate(arguments)]
    return as_pytorch_reads(given), dtypes.float32, *rest[2:]


def refuse_sizes(*arguments: object) -> None:
    if type(arguments[0]) in (int, float) and type(arguments[1]) in (int, float):
        listed = ", ".join(str(n) for n in arguments if n is not None)
        shaped = f" For a tensor of that shape, use empty({listed}) or zeros({listed})."
        raise TypeError(
            f"A tensor's values go together in one list, as in tensor([{listed}])."
            + shaped * ("." not in listed)
        )


def fill(tensor: Tensor, data: Any, options: TensorOptions) -> Tensor:
    """Give a new tensor object its values. A copy of a tensor stays on that tensor's device."""
    if is_tensor(data):
        source = tensor._wrap(data._array)
        copy = source._convert(
            options.device or data.device, options.dtype or data.dtype, "construction"
        )
        tensor._array = (copy.clone() if copy is source else copy)._array
        tensor._cut = Cut("tensor(), which copies", caller()) if data.requires_grad else data._cut
    else:
        device = options.device or get_default_device()
        tensor._array = transfer.upload(as_numpy(data, options.dtype), device, "construction")
    if options.layout and options.layout is not Layout.strided:  # which has a class of its own
        sparse = tensor._to_layout(options.layout)
        tensor.__class__, tensor.__dict__ = type(sparse), vars(sparse)
    return tensor.requires_grad_(bool(options.requires_grad))
