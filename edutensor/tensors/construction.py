"""The one way in which data becomes a tensor. It always copies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edutensor.arrays import transfer
from edutensor.autograd.cuts import Cut
from edutensor.autograd.variable import is_tensor
from edutensor.events.position import caller
from edutensor.ops.host_data import as_numpy
from edutensor.registry import get_default_device
from edutensor.tensors.options import Layout, TensorOptions

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def refuse_sizes(*arguments: object) -> None:
    """`Tensor(2, 3)` is PyTorch's old spelling of `empty(2, 3)`."""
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
