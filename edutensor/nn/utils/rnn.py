"""Batches of sequences that differ in length: padded to the longest, or packed without padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.nn import errors
from edutensor.nn.modules.padding import pad
from edutensor.ops import Tensor
from edutensor.ops.errors import check_tensor_list
from edutensor.ops.factories import tensor
from edutensor.ops.joining import stack
from edutensor.ops.operands import uploaded_indices
from edutensor.ops.picking import index_copy, index_select

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
]

_CAUSE = "packing"


class PackedSequence(NamedTuple):
    """The first step of every sequence, then the second of those that have one, and so on."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences on another device, or in another dtype."""
        data = self.data.to(*args, **kwargs)
        orders = (x if x is None else x.to(data.device) for x in self[2:])
        return PackedSequence(data, self.batch_sizes, *orders)


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences as `(time, batch, ...)`, each padded to the length of the longest."""
    errors.check_choice("padding_side", padding_side, ("left", "right"))
    check_tensor_list("pad_sequence", sequences := list(sequences))
    longest, way = max(map(len, sequences)), 1 if padding_side == "right" else -1
    padded = [
        pad(x, (0, 0) * (x.ndim - 1) + (0, longest - len(x))[::way], value=padding_value)
        for x in sequences
    ]
    return stack(padded, int(not batch_first))


def _rows(is_real: NDArray[Any], order: NDArray[Any], like: Tensor) -> Tensor:
    """Where each packed step lies among the rows of `(time, batch)`."""
    steps, ranks = np.nonzero(is_real)
    return uploaded_indices(steps * len(order) + order[ranks], like, _CAUSE)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Leave the padding out, so that a recurrent layer stops at the end of each sequence."""
    errors.check_tensors("pack_padded_sequence", input=input)
    x, sizes = input.transpose(0, 1) if batch_first else input, np.array(list(map(int, lengths)))
    if sizes.shape != x.shape[1:2] or not sizes.size or sizes.min() < 1 or sizes.max() > len(x):
        raise RuntimeError(
            f"A batch of shape {tuple(input.shape)}, with batch_first={batch_first}, needs a "
            f"length from 1 to {len(x)} for each sequence, not {sizes.tolist()}."
        )
    order = np.argsort(-sizes, stable=True)
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError("The longest sequences must come first. Or pass enforce_sorted=False.")
    is_real = np.arange(sizes.max())[:, None] < sizes[order]
    data = index_select(x.flatten(0, 1), 0, _rows(is_real, order, x))
    ranks = () if enforce_sorted else (order, order.argsort())
    orders = [uploaded_indices(each, x, _CAUSE) for each in ranks]
    return PackedSequence(data, tensor(is_real.sum(1, np.int64), device="cpu"), *orders)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    lengths = list(map(len, sequences))
    return pack_padded_sequence(pad_sequence(sequences), lengths, False, enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch again, in its first order, and the lengths."""
    data, sizes, ranks = sequence.data, np.array(sequence.batch_sizes.tolist()), sequence[2]
    steps, batch = len(sizes) if total_length is None else total_length, int(sizes[0])
    if steps < len(sizes):
        raise ValueError(f"total_length={steps} is less than the longest length, {len(sizes)}.")
    order = np.arange(batch) if ranks is None else np.array(ranks.tolist())
    is_real = np.arange(batch) < sizes[:, None]
    filled = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    out = index_copy(filled, 0, _rows(is_real, order, data), data).unflatten(0, (steps, batch))
    lengths = tensor(is_real.sum(0, np.int64)[order.argsort()], device="cpu")
    return out.transpose(0, 1) if batch_first else out, lengths
