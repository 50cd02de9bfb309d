"""The methods of sparse tensors, as a dense tensor has them. `SparseTensor` overrides them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edutensor.ops import Tensor


def lacks(x: Tensor, name: str) -> RuntimeError:
    fix = "to_sparse_csr" if name in ("crow_indices", "col_indices") else "to_sparse"
    return RuntimeError(f"A {x.layout.name} tensor has no {name}(). Use .{fix}() first.")


class SparseMethods:
    """`Tensor` gets these through its table."""

    def _parts(self) -> dict[str, Tensor]:
        """The dense tensors that a sparse one is made of."""
        return {}

    def _each_value(self: Any, op: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply an op that suits every layout. A sparse tensor applies it to its entries."""
        return op(self)

    def indices(self: Any) -> Tensor:
        """COO's coordinates, read-only: a row for each axis, and a column for each entry."""
        raise lacks(self, "indices")

    def crow_indices(self: Any) -> Tensor:
        """Where each row's entries start in CSR, and at the end their number. Read-only."""
        raise lacks(self, "crow_indices")

    def col_indices(self: Any) -> Tensor:
        """The column of each entry in CSR. Read-only."""
        raise lacks(self, "col_indices")

    def values(self: Any) -> Tensor:
        """A view of a sparse tensor's entries."""
        raise lacks(self, "values")

    def coalesce(self: Any) -> Tensor:
        """A sparse tensor with its entries in order, and those for one place added up."""
        raise lacks(self, "coalesce")

    def is_coalesced(self: Any) -> bool:
        """Whether a sparse tensor is known to have one entry at most for each place, in order."""
        raise lacks(self, "is_coalesced")
