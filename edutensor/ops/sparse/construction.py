"""Sparse tensors from their parts. The values are shared. The indices are copied and checked."""

from collections.abc import Sequence
from typing import Any, Unpack

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes
from edutensor.core.array import Shape
from edutensor.ops import Tensor, errors
from edutensor.ops.factories import tensor
from edutensor.ops.gathering import index_range
from edutensor.ops.movement import shape_of
from edutensor.ops.options import Layout, Settings, TensorOptions, chosen
from edutensor.ops.sparse.core import SparseTensor


def _own_values(values: Any, options: TensorOptions, layout: Layout) -> Tensor:
    if options.layout not in (None, layout):
        raise ValueError(f"This function makes {layout.name}, not {options.layout}.")
    if isinstance(values, Tensor):
        own = values.to(options.device, options.dtype)
        own = own.view(own.shape) if own.requires_grad else own.detach()
    else:
        own = tensor(values, dtype=options.dtype, device=options.device)
    if own.ndim != 1:
        raise RuntimeError(f"The values are a vector, one for each entry, not {tuple(own.shape)}.")
    return own.requires_grad_() if options.requires_grad else own


def _own_indices(data: Any, name: str, ndim: int, values: Tensor) -> Tensor:
    indices = tensor(data, device=values.device)
    if indices.numel() and indices.dtype not in (dtypes.int32, dtypes.int64, dtypes.uint8):
        raise errors.not_indices(indices.dtype)
    if indices.ndim != ndim:
        wanted = "a vector" if ndim == 1 else "a matrix, with a row for each axis"
        raise RuntimeError(f"{name} must be {wanted}, but its shape is {tuple(indices.shape)}.")
    return indices.long()


def _checked_shape(
    size: Sequence[int] | None, coordinates: list[Tensor], count: int, first_axis: int = 0
) -> Shape:
    """The shape that was given, or else the smallest that holds the entries."""
    given = None if size is None else shape_of([size])
    if not coordinates or (given is not None and len(given) != len(coordinates)):
        raise RuntimeError(
            f"The indices have {len(coordinates)} rows, but the size is {given}. "
            "They need a row for each axis, and a column for each entry."
            + " For a list of places, pass tensor(indices).T."
            * (len(coordinates) == count > 0)
        )
    shape = []
    for axis, along in enumerate(coordinates):
        if len(along) != count:
            raise RuntimeError(f"There are indices for {len(along)} entries, but {count} values.")
        low, high = index_range(along)
        shape.append(max(high + 1, 0) if given is None else given[axis])
        if low < 0 or high >= shape[-1]:
            raise errors.out_of_range(low if low < 0 else high, 0, shape[-1], first_axis + axis)
    return tuple(shape)


@traced
def sparse_coo_tensor(
    indices: Any, values: Any, size: Sequence[int] | None = None, **settings: Unpack[Settings]
) -> Tensor:
    """A COO tensor with `values[k]` at `indices[:, k]`. Entries for one place add up.

    The indices go to the device of the values. Values that require grad stay in the graph.
    """
    own = _own_values(values, chosen(settings), Layout.sparse_coo)
    places = _own_indices(indices, "indices", 2, own)
    shape = _checked_shape(size, list(places), len(own))
    return SparseTensor(shape, {"indices": places, "values": own}, coalesced=len(own) < 2)


@traced
def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    """A CSR matrix, whose row `i` has the entries from `crow_indices[i]` up to the next row's."""
    own = _own_values(values, chosen(settings), Layout.sparse_csr)
    starts = _own_indices(crow_indices, "crow_indices", 1, own)
    columns = _own_indices(col_indices, "col_indices", 1, own)
    is_rising = len(starts) > 0 and index_range(starts[1:] - starts[:-1])[0] >= 0
    if not is_rising or index_range(starts) != (0, len(own)):
        raise RuntimeError(
            f"crow_indices must start at 0, never fall, and end at {len(own)}, the count of values."
        )
    given = None if size is None else shape_of([size])
    if given is not None and (len(given) != 2 or given[0] != len(starts) - 1):
        raise RuntimeError(
            f"{len(starts)} crow_indices describe a matrix of {len(starts) - 1} rows, not {given}."
        )
    (width,) = _checked_shape(given and given[1:], [columns], len(own), first_axis=1)
    parts = {"crow_indices": starts, "col_indices": columns, "values": own}
    return SparseTensor((len(starts) - 1, width), parts, coalesced=True)
