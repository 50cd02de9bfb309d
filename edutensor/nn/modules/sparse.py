"""Two ways to turn whole numbers, such as words or classes, into vectors.

A one-hot vector is all zeros but for one place. Multiplying it by a matrix picks one row, and an
embedding just fetches that row.
"""

from __future__ import annotations

import operator
from typing import Self

from edutensor.core import dtypes
from edutensor.core.dtypes import DTypeLike
from edutensor.nn import errors, init
from edutensor.nn.mistakes import refuse_overrides
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.nn.windows import device_arange
from edutensor.ops import Tensor
from edutensor.ops.errors import BadIndexError, not_indices
from edutensor.ops.factories import empty
from edutensor.ops.gathering import GATHER, index_range
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable
from edutensor.registry import DeviceLike


def _indices(x: Tensor) -> Tensor:
    if x.dtype not in (dtypes.int32, dtypes.int64):
        raise not_indices(x.dtype)
    return x._convert(x.device, dtypes.int64, "promotion")


@overridable
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis, with a 1 at each label. By default it is just long enough."""
    errors.check_tensors("one_hot", input=tensor)
    labels, classes = _indices(tensor), operator.index(num_classes)

    def check(low: int, high: int) -> None:
        if low < 0 or high >= classes:
            fix = "Count the labels from 0." if low < 0 else f"Pass num_classes={high + 1} or more."
            raise BadIndexError(
                f"Label {low if low < 0 else high} is out of bounds for {classes} classes. {fix}"
            )

    if classes == -1:
        low, high = index_range(tensor)
        classes = high + 1
        check(low, high)
    else:
        index_range(tensor, check)
    if classes < 1:
        raise RuntimeError(f"one_hot needs num_classes, above 0, for shape {tuple(tensor.shape)}.")
    return labels.unsqueeze(-1).eq(Tensor(device_arange(classes, labels.device))).long()


def _row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise BadIndexError(f"padding_idx={padding_idx} is not one of the table's {rows} rows.")
    return None if padding_idx is None else operator.index(padding_idx) % rows


@overridable
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """Row `i` of the weight for each index `i`. The row `padding_idx` gets no gradient."""
    errors.check_tensors("embedding", input=input, weight=weight)
    if weight.ndim != 2:
        raise RuntimeError(f"An embedding's weight is a matrix, not shape {tuple(weight.shape)}.")
    (rows, width), indices = weight.shape, _indices(input)

    def check(low: int, high: int) -> None:
        if low < 0 or high >= rows:
            fix = f"num_embeddings must be the size of the vocabulary: {high + 1} at least."
            if low < 0:
                fix = "Count from 0. For padding, set one row aside, and name it with padding_idx."
            raise BadIndexError(
                f"Index {low if low < 0 else high} is out of range for an embedding of {rows} "
                f"rows, which go from 0 to {rows - 1}. {fix}"
            )

    index_range(input, check)
    column = indices.reshape(indices.numel(), 1)
    out = GATHER(weight, column.expand(-1, width), 0)
    if padding_idx is not None:
        out = where(column == _row(padding_idx, rows), out.detach(), out)
    return out.reshape(*input.shape, width)


class Embedding(Module):
    """A table of `num_embeddings` learned vectors, each of `embedding_dim` numbers."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = _row(padding_idx, num_embeddings)
        self.weight = Parameter(empty(num_embeddings, embedding_dim, device=device, dtype=dtype))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer over a given matrix, which is not trained unless `freeze` is False."""
        errors.check_tensors("from_pretrained", input=embeddings)
        if embeddings.ndim != 2:
            raise errors.ShapeError(f"embeddings is a matrix, not shape {tuple(embeddings.shape)}.")
        layer = cls(len(embeddings), 0, padding_idx, device=embeddings.device)
        layer.embedding_dim, layer.weight = embeddings.shape[1], Parameter(embeddings, not freeze)
        return layer

    def reset_parameters(self) -> None:
        """Draw new vectors from the standard normal distribution. The padding's is all zeros."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        refuse_overrides(self, "max_norm scale_grad_by_freq sparse")
        return embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
