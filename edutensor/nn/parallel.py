"""Data parallelism: each device gets a part of the batch, and a copy of the model to run it on.

Copies are ordinary `to` ops, so backward brings every part's gradient home and adds them up.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edutensor import absent
from edutensor.nn.mistakes import refuse_overrides
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor
from edutensor.ops.joining import cat, stack
from edutensor.registry import Device, DeviceLike
from edutensor.registry.handle import cuda_devices

__path__: list[str] = []  # PyTorch has modules below this one, and Python looks only in packages
__all__ = ["DataParallel", "data_parallel", "scatter"]


def _mapped(function: Callable[..., Any], *alike: Any) -> Any:
    """Apply a function to the tensors at each place of some lists, tuples or dicts of one form."""
    first = alike[0]
    if isinstance(first, Tensor):
        return function(*alike)
    if isinstance(first, Mapping):
        return {key: _mapped(function, *(each[key] for each in alike)) for key in first}
    if not isinstance(first, list | tuple):
        return first
    parts = [_mapped(function, *items) for items in zip(*alike, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else type(first)(parts)


def _replica(module: Module, device: Device) -> Module:
    """The same tree of modules, over copies of the tensors that stay tied to the originals."""
    copies: dict[int, Any] = {id(x): x.to(device) for x in module.parameters()}
    copies |= {id(x): x.to(device, copy=True) for x in module.buffers()}
    copies |= {id(each): copy.copy(each) for each in module.modules()}
    for each in module.modules():
        refuse_overrides(each, "_replicate_for_data_parallel")
        for table in ("_parameters", "_buffers", "_modules"):
            members = {name: copies.get(id(x)) for name, x in vars(each)[table].items()}
            vars(copies[id(each)])[table] = members
    replica: Module = copies[id(module)]
    return replica


def scatter(inputs: Any, target_gpus: Sequence[DeviceLike], dim: int = 0) -> tuple[Any, ...]:
    """For each device, its part of every tensor. A small batch leaves the last devices out."""
    pieces: dict[int, Sequence[Tensor]] = {}

    def cut(x: Tensor) -> None:
        if x.ndim:
            pieces[id(x)] = x.chunk(len(target_gpus), dim)

    def part(n: int) -> Any:
        return _mapped(lambda x: (pieces[id(x)][n] if x.ndim else x).to(target_gpus[n]), inputs)

    _mapped(cut, inputs)
    return tuple(map(part, range(min(map(len, pieces.values()), default=1))))


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[DeviceLike] | None = None,
    output_device: DeviceLike | None = None,
    dim: int = 0,
    module_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Call a module on parts of a batch, one for each device, and join the results on the first."""
    arguments = inputs if isinstance(inputs, tuple) else (inputs,), module_kwargs or {}
    devices = cuda_devices() if device_ids is None else list(map(Device, device_ids))
    if not devices:
        return module(*arguments[0], **arguments[1])
    for name, x in (*module.named_parameters(), *module.named_buffers()):
        if x.device is not devices[0]:
            raise RuntimeError(
                f"The model must be on the first of its devices, {devices[0]}, but {name} is on "
                f"{x.device}. Move it with model.to('{devices[0]}')."
            )
    shares = scatter(arguments, devices, dim)

    def run(number: int) -> Any:
        args, kwargs = shares[number]
        return (_replica(module, devices[number]) if number else module)(*args, **kwargs)

    def joined(*parts: Tensor) -> Tensor:
        moved = [x.to(devices[0] if output_device is None else output_device) for x in parts]
        if len(devices) == 1:
            return moved[0]
        return cat(moved, dim) if moved[0].ndim else stack(moved)

    # The module itself runs last, so that every copy is made before its buffers change.
    return _mapped(joined, *[run(n) for n in reversed(range(len(shares)))][::-1])


class DataParallel(Module):
    """`data_parallel` around a module. By default it uses all "cuda" devices, or none."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.device_ids = cuda_devices() if device_ids is None else list(map(Device, device_ids))
        self.module = module.to(self.device_ids[0]) if len(self.device_ids) == 1 else module
        self.output_device, self.dim = output_device, dim

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            refuse_overrides(self, "scatter replicate parallel_apply gather")
        places = self.device_ids, self.output_device
        return data_parallel(self.module, inputs, *places, self.dim, kwargs)


if not TYPE_CHECKING:
    DistributedDataParallel = absent.Part("nn.parallel.DistributedDataParallel")

    def __getattr__(name):
        raise absent.missing("nn.parallel", name, __all__)
