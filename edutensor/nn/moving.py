"""`Module.to`: every tensor of a model goes to another device or dtype, or none does.

The new arrays are all made first, while the model is still whole. Only then is each put under its
tensor, which allocates nothing. The price is that both copies exist for a moment.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from edutensor import optimizer_state
from edutensor.autograd.modes import no_grad
from edutensor.core.array import Array
from edutensor.core.dtypes import DType
from edutensor.core.events import intercept
from edutensor.nn.mistakes import is_overridden
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.conversion import Conversion
from edutensor.ops.factories import empty_like
from edutensor.registry import DeviceLike

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module

CAUSE = "Module.to"


def move(model: Module, wanted: Conversion) -> None:
    if wanted.dtype and not wanted.dtype.is_floating_point:
        raise TypeError(
            f"Module.to takes only a floating-point dtype, not {wanted.dtype.name}: weights need "
            "gradients, and integers have none. To convert one tensor, use Tensor.to."
        )
    modules, parameters = list(model.named_modules()), list(model.named_parameters())
    trained = list(_trained(parameters))
    buffers = [
        (module, name, f"{path}.{name}" if path else name, x)
        for path, module in modules
        for name, x in module._buffers.items()
        if x is not None and not _is_there(x, wanted)
    ]
    _refuse_to_part_ties([*parameters, *((path, x) for _, _, path, x in buffers)], wanted)
    tables = [module._buffers for _, module in modules] + [vars(x) for _, _, x in trained]
    if any(is_overridden(module, "_apply") for _, module in modules):
        with all_or_nothing(tables):
            model._apply(partial(_converted, wanted=wanted))
        return
    arrays: dict[Tensor, Array] = {}
    renewed: list[tuple[Module, str, Tensor]] = []

    def converted_array(x: Tensor) -> Array:
        return _converted(_same_array(x), wanted)._array

    def prepare(path: str, role: str, x: Tensor) -> None:
        if x not in arrays and not _is_there(x, wanted):
            run = partial(converted_array, x)
            arrays[x] = intercept("move", run, x, path, role) if x._array.size else run()

    try:
        for entry in trained:
            prepare(*entry)
        # A buffer may be the caller's own tensor, so the module gets a new one and that one stays.
        for module, name, path, x in buffers:
            # As in PyTorch, the conversion of a tracked buffer becomes part of its graph.
            new = _converted(x, wanted) if x.requires_grad else x._each_value(_same_array)
            renewed.append((module, name, new))
            for part in new._parts().values() or [new]:
                prepare(path, "buffer", part)
        with all_or_nothing(tables):
            for x, array in arrays.items():
                _replace(x, array)
            for module, name, x in renewed:
                module._buffers[name] = x
    finally:  # a notebook keeps the last traceback, and with it this half-made copy
        arrays.clear()
        renewed.clear()


def make_empty(model: Module, device: DeviceLike | None, recurse: bool) -> None:
    """`Module.to_empty`. An optimizer's state without values is dropped, so that it starts anew."""
    parameters = list(model.named_parameters(recurse=recurse))
    states = optimizer_state.of_all_optimizers()
    tables = [module._buffers for module in model.modules()]
    with all_or_nothing([*tables, *states, *(vars(x) for _, _, x in _trained(parameters))]):
        for state, (_, x) in product(states, parameters):
            if x.is_meta:
                state.pop(x, None)
        model._apply(partial(empty_like, device=device), *([] if recurse else [False]))


def apply_to_own(module: Module, fn: Callable[[Tensor], Tensor]) -> None:
    """One module's part of `_apply`. Optimizer state follows its parameter."""
    for parameter in module.parameters(recurse=False):
        _apply_to_parameter(parameter, fn)
    module._buffers.update({name: fn(x) for name, x in module._buffers.items() if x is not None})


@no_grad()
def _apply_to_parameter(parameter: Tensor, fn: Callable[[Tensor], Tensor]) -> None:
    state = [x for _, x in _optimizer_state(parameter, "")]
    for x in (parameter, parameter.grad):
        if x is not None and (new := fn(x)) is not x:
            _replace(x, new._array)
    for x in state:
        wanted = Conversion(parameter.device, parameter.dtype, True)
        _replace(x, _converted(x, wanted)._array)


def _refuse_to_part_ties(tensors: Sequence[tuple[str, Tensor]], wanted: Conversion) -> None:
    """PyTorch converts `w` and `Parameter(w.T)` one by one, and they then train apart unnoticed."""
    sharers = defaultdict(list)
    for path, x in tensors:
        if not _is_there(x, wanted) and x.layout.name == "strided" and 0 not in x.shape:
            sharers[x.storage()].append((path, x))
    for named in sharers.values():
        if len(named) == 1 or not isinstance(named[0][1], Parameter):
            continue
        first = named[0][1]
        owners = np.full(first.storage().nbytes() // first.element_size(), -1, np.int32)
        for number, (path, x) in enumerate(named):
            steps = [step * owners.itemsize for step in x.stride()]
            start = x.storage_offset() * owners.itemsize
            seen = np.ndarray(x.shape, np.int32, owners, start, steps)
            if (other := seen.max()) >= 0:
                raise RuntimeError(
                    f"{named[other][0]} and {path} are two tensors over the same memory, and "
                    "converting them would undo that tie. Tie them after the conversion, or use "
                    "one Parameter in both places, as in F.linear(x, weight.T). If they are not "
                    "meant to be tied, give one a .clone()."
                )
            if isinstance(x, Parameter):
                seen[...] = number


def _same_array(x: Tensor) -> Tensor:
    """Unlike `detach`, this is no op, so a recording draws no box for it."""
    return Tensor(x._array)


def _is_there(x: Tensor, wanted: Conversion) -> bool:
    return wanted.device in (None, x.device) and _dtype(x, wanted) is x.dtype


def _trained(parameters: Sequence[tuple[str, Tensor]]) -> Iterator[tuple[str, str, Tensor]]:
    """The path and role of each parameter, its gradient, and its optimizer state."""
    for path, parameter in parameters:
        yield path, "parameter", parameter
        if parameter.grad is not None:
            yield f"{path}.grad", "gradient", parameter.grad
        for name, x in _optimizer_state(parameter, path):
            yield name, "optimizer state", x


def _optimizer_state(parameter: Tensor, path: str) -> Iterator[tuple[str, Tensor]]:
    for state in optimizer_state.of_all_optimizers():
        for name, x in optimizer_state.named_tensors(state.get(parameter), path):
            if x.device is parameter.device:
                yield name, x


def _dtype(x: Tensor, wanted: Conversion) -> DType:
    return wanted.dtype if wanted.dtype and x.dtype.is_floating_point else x.dtype


def _converted(x: Tensor, wanted: Conversion) -> Tensor:
    return x._convert(wanted.device or x.device, _dtype(x, wanted), CAUSE, wanted.blocking)


def _replace(x: Tensor, array: Array) -> None:
    if array is not x._array:
        if not x.is_leaf:  # a gradient from create_graph: its history stays behind
            x._node = None
        x._replace(array)


@contextmanager
def all_or_nothing(tables: list[dict[Any, Any]]) -> Iterator[None]:
    """After an error or an interrupt, the buffers and each tensor's attributes are as before."""
    before = [table.copy() for table in tables]
    try:
        yield
    except BaseException:
        for table, entries in zip(tables, before, strict=True):
            table.clear()
            table.update(entries)
        raise
