"""`untyped_storage`: a tensor's block of memory as PyTorch shows it, a row of bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, geometry_of
from edutensor.ops import Tensor
from edutensor.ops.attributes import data_ptr
from edutensor.ops.errors import check_has_values
from edutensor.ops.interop.host_memory import from_numpy
from edutensor.registry import Device, DeviceLike


class UntypedStorage:
    """All the bytes of a block, whichever of them a view reaches. They are only read from here."""

    filename: str | None = None
    """The file that `from_file` mapped."""

    def __init__(self, view: Array) -> None:
        if not isinstance(view, Array):
            raise TypeError(
                "A storage comes from a tensor: empty(n, dtype=uint8).untyped_storage()."
            )
        count = view.storage.nbytes() // view.dtype.itemsize
        self._elements = Array(view.storage, geometry_of(view.dtype, (count,)))

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, which are read when they are used."""
        if shared:
            raise NotImplementedError("A storage cannot write to its file. Pass shared=False.")
        mapped = np.memmap(filename, np.uint8, "c", shape=nbytes) if nbytes else np.empty(0, "u1")
        storage = UntypedStorage(from_numpy(np.asarray(mapped))._array)
        storage.filename = str(filename)
        return storage

    def untyped(self) -> UntypedStorage:
        """This storage."""
        return self

    @property
    def device(self) -> Device:
        """Where the block is."""
        return self._elements.device

    def nbytes(self) -> int:
        """The size of the block."""
        return self._elements.geometry.nbytes

    size = __len__ = nbytes

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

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

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return int(self._bytes(index))
        if (run := range(len(self))[index]).step != 1:
            raise RuntimeError(f"A storage is sliced with a step of 1, not {run.step}.")
        part, whole = UntypedStorage(self._elements), self._elements
        start = whole.offset * whole.dtype.itemsize + run.start
        part._elements = Array(whole.storage, geometry_of(dtypes.uint8, (len(run),)), start)
        part.filename = self.filename
        return part

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        x = Tensor(self._elements)
        return untyped_storage, (x if len(self) == x.storage().nbytes() else x.clone(),)

    def __repr__(self) -> str:
        rows = ["..."] if self.device.kind == "meta" else [f" {byte}" for byte in self]
        return "\n".join([*rows, f"[UntypedStorage(device={self.device}) of size {len(self)}]"])


def untyped_storage(x: Tensor) -> UntypedStorage:
    """The bytes of the block that holds the elements. Views share it."""
    return UntypedStorage(x._array)
