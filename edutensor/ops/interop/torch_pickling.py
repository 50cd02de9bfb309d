"""Writing the pickle in a PyTorch file. It holds all but the elements, and names storages by key.

The writer extends the pickle module's Python class, because its C class writes only names that it
can import, and PyTorch need not be installed.
"""

from __future__ import annotations

import importlib
import inspect
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from edutensor.core.array import Array, contiguous_strides
from edutensor.core.dtypes import DType
from edutensor.core.storage import Storage
from edutensor.ops import Tensor
from edutensor.ops.interop.copying import attributes_of
from edutensor.ops.interop.storages import UntypedStorage
from edutensor.ops.options import Layout
from edutensor.ops.size import Size
from edutensor.registry import Device

STORAGE_NAMES = {
    "bool": "Bool",
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
}


def parameter_class() -> Any:
    """`nn` is built on `ops`, so this is looked up by name, as a pickle's classes are."""
    return importlib.import_module("edutensor.nn.parameter").Parameter


class _Name:
    """One of PyTorch's functions or classes, which is only ever written and never called."""

    def __init__(self, path: str) -> None:
        self.module, _, self.name = path.rpartition(".")

    def __call__(self) -> None:
        raise NotImplementedError


class Writer(pickle._Pickler):
    """Pickles tensors as PyTorch does, and lists in `arrays` what must be stored beside that."""

    write: Callable[[bytes], object]

    def __init__(self, file: IO[bytes], protocol: int, id_tail: tuple[None, ...] = ()) -> None:
        super().__init__(file, protocol)
        self.arrays: list[Array] = []  # an array's key is its index
        self._keys: dict[Storage | Array, int] = {}
        self._id_tail = id_tail

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, np.generic) and obj.dtype.kind in "biufU":
            obj = obj.item()  # the default reader refuses numpy's numbers
        elif obj is Tensor:
            obj = _Name("torch.Tensor")
        elif isinstance(obj, DType):
            obj = _Name(f"torch.{obj.name}")
        if isinstance(obj, _Name):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
        elif type(obj) is bytes and not obj:  # pickle would name `bytes`, which PyTorch refuses
            self.save_reduce(_Name("_codecs.encode"), ("", "latin1"))  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, UntypedStorage):
            x, owner = obj._elements, obj._elements.storage
        elif isinstance(obj, Array):  # a view that is stored as a block of its own
            x = owner = obj  # type: ignore[assignment]
        else:
            return None
        if (key := self._keys.setdefault(owner, len(self.arrays))) == len(self.arrays):
            self.arrays.append(x)
        if self.arrays[key].dtype is not x.dtype:
            raise RuntimeError(
                f"Views of one storage as {self.arrays[key].dtype.name} and as {x.dtype.name} "
                "cannot be saved together. Save a .clone() of one."
            )
        kind = _Name(f"torch.{STORAGE_NAMES[x.dtype.name]}Storage")
        return "storage", kind, str(key), "cpu", x.size, *self._id_tail

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return _reduce_tensor(obj)
        if isinstance(obj, Size):
            return _Name("torch.Size"), (tuple(obj),)
        if isinstance(obj, Device):
            index = () if obj.index is None else (obj.index,)
            return _Name("torch.device"), (obj.type, *index)
        if isinstance(obj, Layout):
            return _Name("torch.serialization._get_layout"), (f"torch.{obj.name}",)
        if inspect.ismethod(obj) and obj.__name__ == "state_dict":
            raise TypeError("This is the method itself. Call it, with parentheses: .state_dict().")
        if inspect.isgenerator(obj):
            raise TypeError("A generator cannot be saved. Collect its items first, with list(...).")
        return NotImplemented


def _reduce_tensor(x: Tensor) -> tuple[Any, ...]:
    if x.layout is not Layout.strided:
        parts = [part.detach() for part in x._parts().values()]
        flag = [x.is_coalesced()] if x.layout is Layout.sparse_coo else []
        return _Name("torch._utils._rebuild_sparse_tensor"), (x.layout, (*parts, x.shape, *flag))
    array, state = x._array, attributes_of(x)
    if type(x) is parameter_class():
        plain: tuple[Any, ...] = Tensor(array), x.requires_grad, OrderedDict()
        if state:
            return _Name("torch._utils._rebuild_parameter_with_state"), (*plain, state)
        return _Name("torch._utils._rebuild_parameter"), plain
    place: tuple[Any, ...] = UntypedStorage(array), array.offset if array.size else 0
    strides = array.strides
    if min(strides, default=0) < 0:  # PyTorch has no negative strides
        place, strides = (array, 0), contiguous_strides(array.shape)
    rebuild = _Name("torch._utils._rebuild_tensor_v2")
    arguments: tuple[Any, ...] = (*place, array.shape, strides, x.requires_grad, OrderedDict())
    if x.is_meta:
        rebuild = _Name("torch._utils._rebuild_meta_tensor_no_storage")
        arguments = x.dtype, array.shape, strides, x.requires_grad
    if type(x) is Tensor and not state:
        return rebuild, arguments
    return _Name("torch._tensor._rebuild_from_type_v2"), (rebuild, type(x), arguments, state)
