"""`Module.to`: every tensor of a model goes to another device or dtype, or none does.

The new arrays are all made first, while the model is still whole. Only then is each put under its
tensor, which allocates nothing. The price is that both copies exist for a moment.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor import optimizer_state
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DType
from edutensor.arrays.storage import Storage
from edutensor.arrays.strides import extent
from edutensor.events.observer import listener
from edutensor.ops.conversion import Conversion
from edutensor.tensors.core import Tensor

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module

CAUSE = "Module.to"


def move(model: Module, wanted: Conversion) -> None:
    if wanted.dtype and not wanted.dtype.is_floating_point:
        raise TypeError(
            f"Module.to takes only a floating-point dtype, not {wanted.dtype.name}: weights need "
            "gradients, and integers have none. To convert one tensor, use Tensor.to."
        )
    # A buffer may be the caller's own tensor, so the module gets a new one and that one stays.
    buffers = [(path, x) for path, x in model.named_buffers() if not _is_there(x, wanted)]
    new_buffers = {x: x._each_value(_same_array) for _, x in buffers if not x.requires_grad}
    tensors = [entry for entry in _trained(model) if not _is_there(entry[2], wanted)]
    for path, x in buffers:
        if x in new_buffers:
            parts = new_buffers[x]._parts().values() or [new_buffers[x]]
            tensors += [(path, "buffer", part) for part in parts]
    spans = _spans([x._array for _, _, x in tensors])
    made: dict[Storage, tuple[Array, Array]] = {}  # the first view of each, before and after

    def converted(path: str, role: str, tensor: Tensor) -> Array:
        """Each storage is converted once, so weights that share one stay tied."""
        old = tensor._array
        if not old.size:
            return _convert(old, None, wanted)
        if old.storage not in made:
            run = partial(_convert, old, spans.get(old.storage), wanted)
            observer = listener.observer
            made[old.storage] = old, observer.move(run, tensor, path, role) if observer else run()
        before, after = made[old.storage]
        return _alike(old, before, after) if old.storage in spans else after

    try:
        for _, x in buffers:
            if x not in new_buffers:  # as in PyTorch, the conversion becomes part of its graph
                device = wanted.device or x.device
                new_buffers[x] = x._convert(device, _dtype(x, wanted), CAUSE, wanted.blocking)
        _commit([(x, converted(path, role, x)) for path, role, x in tensors], new_buffers, model)
    finally:  # a notebook keeps the last traceback, and with it this half-made copy
        made.clear()
        new_buffers.clear()


def _same_array(x: Tensor) -> Tensor:
    """Unlike `detach`, this is no op, so a recording draws no box for it."""
    return x._wrap(x._array)


def _spans(arrays: list[Array]) -> dict[Storage, Array]:
    """For each storage that is seen in several ways, as by `w` and `w.T`: one view over all."""
    views: dict[Storage, dict[object, Array]] = defaultdict(dict)
    for x in arrays:
        if x.size:
            views[x.storage][x.shape, x.strides, x.offset] = x
    spans = {}
    for storage, ways in views.items():
        if len(ways) > 1:
            ends = [x.offset + end for x in ways.values() for end in extent(x.shape, x.strides)]
            dtype, length = next(iter(ways.values())).dtype, max(ends) - min(ends) + 1
            spans[storage] = Array(storage, dtype, (length,), (1,), min(ends))
    return spans


def _alike(view: Array, before: Array, after: Array) -> Array:
    """The view that is to `after` what `view` is to `before`."""
    return after.restride(view.shape, view.strides, view.offset - before.offset)


def _is_there(x: Tensor, wanted: Conversion) -> bool:
    return wanted.device in (None, x.device) and _dtype(x, wanted) is x.dtype


def _trained(model: Module) -> Iterator[tuple[str, str, Tensor]]:
    """The path and role of each parameter, its gradient, and its optimizer state."""
    states = optimizer_state.of_all_optimizers()
    for path, parameter in model.named_parameters():
        yield path, "parameter", parameter
        if parameter.grad is not None:
            yield f"{path}.grad", "gradient", parameter.grad
        for state in states:
            for name, value in optimizer_state.named_tensors(state.get(parameter), path):
                if value.device is parameter.device:
                    yield name, "optimizer state", value


def _dtype(x: Tensor | Array, wanted: Conversion) -> DType:
    return wanted.dtype if wanted.dtype and x.dtype.is_floating_point else x.dtype


def _convert(x: Array, span: Array | None, wanted: Conversion) -> Array:
    if span is not None:
        return _alike(x, span, _convert(span, None, wanted))
    device = wanted.device or x.device
    return Tensor._wrap(x)._convert(device, _dtype(x, wanted), CAUSE, wanted.blocking)._array


def _commit(
    changes: list[tuple[Tensor, Array]], new_buffers: dict[Tensor, Tensor], model: Module
) -> None:
    """Swap everything in. Only an interrupt can stop this, and then all of it is put back."""
    buffer_tables = [module._buffers for module in model.modules()]
    tables: list[dict[str, Any]] = [*buffer_tables, *(vars(tensor) for tensor, _ in changes)]
    before = [table.copy() for table in tables]
    try:
        for tensor, array in changes:
            if not tensor.is_leaf:  # a gradient from create_graph: its history stays behind
                tensor._edge = None
            tensor._replace(array)
        for table in buffer_tables:
            table.update({name: new_buffers[x] for name, x in table.items() if x in new_buffers})
    except BaseException:
        for table, entries in zip(tables, before, strict=True):
            table.clear()
            table.update(entries)
        raise
