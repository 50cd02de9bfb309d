"""A sparse tensor keeps only its entries: a dense vector of values, and dense tensors of indices.

COO gives each entry its coordinates. CSR sorts the entries by row, and keeps only where each row
starts. The values are an ordinary tensor, so gradients and moves need nothing new.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NoReturn, SupportsIndex

from edutensor.autograd.handlers import traced
from edutensor.autograd.modes import is_grad_enabled
from edutensor.core.array import Shape
from edutensor.core.dtypes import DType
from edutensor.core.op import CLONE, DETACH
from edutensor.ops import Tensor
from edutensor.ops.joining import stack
from edutensor.ops.options import Layout
from edutensor.ops.sharing import make_readonly
from edutensor.ops.size import Size
from edutensor.ops.sparse import entries
from edutensor.ops.sparse.methods import lacks
from edutensor.registry import Device


class LayoutError(NotImplementedError, TypeError):
    """An op was given a layout that it has no kernel for."""


class SparseTensor(Tensor):
    """A tensor in the COO or the CSR layout. `sparse_coo_tensor` and `to_sparse` make one."""

    _has_tracked_zeros = False  # whether it comes from a dense tensor that requires grad

    def __init__(self, shape: Shape, parts: dict[str, Tensor], coalesced: bool) -> None:
        self._shape, self._coalesced = tuple(shape), coalesced
        # Index objects of our own, since `Module.to` converts a buffer's parts in place.
        self._components = {
            name: part if name == "values" else Tensor(part._array) for name, part in parts.items()
        }

    def _made_from(self, source: Tensor) -> SparseTensor:
        is_sparse = isinstance(source, SparseTensor)
        self._has_tracked_zeros = self.requires_grad and (
            not is_sparse or vars(source).get("_has_tracked_zeros", False)
        )
        return self

    def _parts(self) -> dict[str, Tensor]:
        return self._components

    def _each_value(self, op: Callable[[Tensor], Tensor]) -> SparseTensor:
        """The same pattern of entries, with other values."""
        parts = self._components | {"values": op(self._values())}
        return SparseTensor(self._shape, parts, self._coalesced)._made_from(self)

    def _refuse(self) -> NoReturn:
        raise LayoutError(
            f"This op has no kernel for {self.layout.name}. A sparse tensor can be converted, "
            "coalesced, and used in sparse @ dense, dense @ sparse and dense + sparse. For the "
            "rest, use .to_dense() first."
        )

    # Every other op starts by reading the array or the node.
    _array = _node = property(_refuse)
    _cut = None

    @property
    def layout(self) -> Layout:
        return Layout.sparse_coo if "indices" in self._components else Layout.sparse_csr

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self._values().dtype

    @property
    def device(self) -> Device:
        return self._values().device

    @property
    def grad_fn(self) -> Any:
        return self._values().grad_fn

    def clone(self) -> SparseTensor:  # type: ignore[override]
        return self._each_value(CLONE)

    def detach(self) -> SparseTensor:
        return self._each_value(DETACH)

    @property
    def requires_grad(self) -> bool:
        return self._values().requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self._values().requires_grad = wanted

    @property  # type: ignore[override]
    def grad(self) -> Tensor | None:
        """The gradient of the entries, in their own pattern."""
        gradient = self._values().grad
        if gradient is None:
            return None
        result = self._each_value(lambda values: gradient)
        if self._coalesced:
            return result
        # Entries for one place each have that place's whole gradient, so they must not add up.
        repeats = self._each_value(lambda values: values._zeros() + 1).coalesce()._values()
        return result.coalesce()._each_value(lambda sums: sums / repeats)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._refuse()
        self._values().grad = None

    def retain_grad(self) -> None:
        self._values().retain_grad()

    def _values(self) -> Tensor:
        return self._components["values"]

    def _indices(self) -> Tensor:
        return self._index("indices")

    def _nnz(self) -> int:
        return len(self._values())

    def _index(self, name: str) -> Tensor:
        if name not in self._components:
            raise lacks(self, name)
        array = self._components[name]._array
        make_readonly(array.storage)  # they were checked once; kernels rely on that
        return Tensor(array)

    def _require_coalesced(self) -> None:
        if not self._coalesced:
            raise RuntimeError(
                "This sparse tensor may hold several entries for one place, so its indices and "
                "values are not final. Use .coalesce() first."
            )

    def is_coalesced(self) -> bool:
        return self._coalesced

    def crow_indices(self) -> Tensor:
        return self._index("crow_indices")

    def col_indices(self) -> Tensor:
        return self._index("col_indices")

    def indices(self) -> Tensor:
        self._require_coalesced()
        return self._indices()

    def values(self) -> Tensor:
        self._require_coalesced()
        return self._values().view(self._nnz())

    @traced
    def coalesce(self) -> SparseTensor:
        if self._coalesced:
            return self
        indices, values = entries.merged(self._components["indices"], self._values())
        return SparseTensor(self._shape, {"indices": indices, "values": values}, True)

    def _coordinates(self) -> list[Tensor]:
        """For each axis, every entry's index along it."""
        parts = self._components
        if "indices" in parts:
            return list(parts["indices"])
        return [entries.rows_from_starts(parts["crow_indices"], self._nnz()), parts["col_indices"]]

    def _matmul(self, other: Tensor) -> Tensor:
        if self.ndim != 2 or other.ndim > 2:
            self._refuse()
        if self._has_tracked_zeros and is_grad_enabled():
            raise LayoutError(
                "This sparse matrix comes from a dense one that requires grad, and the product "
                "would give its zeros no gradient. Multiply by the dense one. To train only the "
                "entries, make it with sparse_coo_tensor(indices, values, size)."
            )
        matrix = other if other.ndim == 2 else other.unsqueeze(1)
        rows, columns = self._coordinates()
        product = entries.product(rows, columns, self._values(), matrix, self._shape[0])
        return product if other.ndim == 2 else product.squeeze(1)

    def t(self) -> SparseTensor:
        if self.ndim != 2:
            self._refuse()
        parts = {"indices": stack(self._coordinates()[::-1]), "values": self._values()}
        return SparseTensor(self._shape[::-1], parts, False)._made_from(self)

    def __rmatmul__(self, other: Any) -> Tensor:
        if not isinstance(other, Tensor) or other.shape[-1:] != self.shape[:1] or other.ndim > 2:
            self._refuse()
        return (self.t() @ other.t()).t().contiguous()

    def __radd__(self, other: Any) -> Any:
        """`dense + sparse`, which is dense."""
        if not isinstance(other, Tensor) or (self._has_tracked_zeros and is_grad_enabled()):
            self._refuse()
        return other + self.to_dense()

    def _convert(self, device: Device, dtype: DType, cause: str, blocking: bool = True) -> Tensor:
        if device is self.device and dtype is self.dtype:
            return self
        parts = {
            name: part._convert(device, dtype if name == "values" else part.dtype, cause, blocking)
            for name, part in self._components.items()
        }
        return SparseTensor(self._shape, parts, self._coalesced)._made_from(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return SparseTensor, (self._shape, self._components, self._coalesced)

    def __copy__(self) -> Tensor:
        return SparseTensor(self._shape, self._components, self._coalesced)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return SparseTensor(self._shape, copy.deepcopy(self._components, memo), self._coalesced)
