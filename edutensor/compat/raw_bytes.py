"""`asarray`, by which safetensors turns a file's bytes into a tensor."""

from __future__ import annotations

from typing import Any

from edutensor.core import dtypes
from edutensor.core.dtypes import DType
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.factories import as_tensor
from edutensor.ops.interop.host_memory import frombuffer
from edutensor.ops.interop.storages import UntypedStorage
from edutensor.registry import DeviceLike


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`as_tensor`, which also reads the bytes of a storage or a buffer as a dtype."""
    if copy is False:
        raise NotImplementedError("asarray cannot promise to share memory. Drop copy=False.")
    if isinstance(obj, UntypedStorage):
        raw = Tensor(obj._elements).view(dtypes.uint8)
        # A file's bytes get memory of their own: aligned, and safe when the file is written again.
        obj = (raw.clone() if obj.filename else raw).view(dtype or dtypes.default)
    elif isinstance(obj, bytes | bytearray | memoryview):
        obj = frombuffer(obj, dtype=dtype or dtypes.default)
    x = as_tensor(obj, dtype=dtype, device=device or (obj.device if is_tensor(obj) else None))
    return x.clone() if copy else x
