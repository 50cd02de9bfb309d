"""`untyped_storage`: a tensor's block of memory as PyTorch shows it, a row of bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from edutensor.core import launch
from edutensor.core.array import Array, geometry_of
from edutensor.ops import Tensor
from edutensor.ops.attributes import data_ptr
from edutensor.ops.errors import check_has_values
from edutensor.registry import Device, DeviceLike


class UntypedStorage:
    """All the bytes of a block, whichever of them a view reaches. They are only read from here."""

    def __init__(self, view: Array) -> None:
        if not isinstance(view, Array):
            raise TypeError(
                "A storage comes from a tensor: empty(n, dtype=uint8).untyped_storage()."
            )
        count = view.storage.nbytes() // view.dtype.itemsize
        self._elements = Array(view.storage, geometry_of(view.dtype, (count,)))

    @property
    def device(self) -> Device:
        """Where the block is."""
        return self._elements.device

    def nbytes(self) -> int:
        """The size of the block."""
        return self._elements.storage.nbytes()

    size = __len__ = nbytes

    def element_size(self) -> int:
        """1, as the elements are bytes."""
        return 1

    def data_ptr(self) -> int:
        """The address of the first byte. It is the same for all views of the block."""
        return data_ptr(Tensor(self._elements)) if self.nbytes() else 0

    def tolist(self) -> list[int]:
        """The bytes, as numbers."""
        return list(self._bytes(slice(None)).tolist())

    def to(self, *, device: DeviceLike) -> UntypedStorage:
        """A copy on another device, or this storage if it is there already."""
        place = Device(device)
        return self if place is self.device else untyped_storage(Tensor(self._elements).to(place))

    def cpu(self) -> UntypedStorage:
        """The storage on the host."""
        return self.to(device="cpu")

    def cuda(self, device: DeviceLike | None = None) -> UntypedStorage:
        """The storage on a device that "cuda" stands for."""
        return self.to(device="cuda" if device is None else device)

    def _bytes(self, where: int | slice) -> Any:
        check_has_values(self._elements)
        return launch.download(self._elements, "storage").view(np.uint8)[where]

    def __getitem__(self, index: int) -> int:
        if isinstance(index, slice):
            raise TypeError("A storage cannot be sliced. Slice its .tolist(), or the tensor.")
        return int(self._bytes(index))

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        return untyped_storage, (Tensor(self._elements),)

    def __repr__(self) -> str:
        rows = ["..."] if self.device.kind == "meta" else [f" {byte}" for byte in self]
        return "\n".join([*rows, f"[UntypedStorage(device={self.device}) of size {len(self)}]"])


def untyped_storage(x: Tensor) -> UntypedStorage:
    """The bytes of the block that holds the elements. Views share it."""
    return UntypedStorage(x._array)
