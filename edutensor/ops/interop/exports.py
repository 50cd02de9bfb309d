"""The ways out of edutensor: Python numbers and lists, numpy arrays, and DLPack capsules.

Numbers and lists are copies, from any device. An array or a capsule shares the host's memory.
numpy makes the capsules, and its array keeps our storage alive for as long as a consumer needs it.
"""

from __future__ import annotations

import math
import sys
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.autograd.handlers import traced
from edutensor.core import launch
from edutensor.core.events import notify
from edutensor.ops import Tensor
from edutensor.ops.errors import check_has_values
from edutensor.ops.host_room import room_for
from edutensor.ops.sharing import share
from edutensor.registry import host


class ExportError(TypeError, RuntimeError):
    """PyTorch raises the first for a tensor on a device, and the second for one in a graph."""


def tolist(x: Tensor) -> Any:
    """The values, as nested Python lists."""
    check_has_values(x)
    # A list has 8 bytes for each item, and a number 24 of its own. Empty rows count too.
    with room_for(math.prod(takewhile(bool, x.shape)), 32):
        notify("access", "tolist", [x])
        return launch.download(x._array, "tolist").tolist()


def _obstacles(x: Tensor) -> tuple[str, str]:
    """What keeps a tensor's memory from being shared, and the calls that clear all of it."""
    check_has_values(x)
    found = {".detach()": "requires grad"} if x.requires_grad else {}
    if x._array.device is not host():
        found[".cpu()"] = f"is on {x.device}"
    return " and ".join(found.values()), "".join(found)


@traced
def numpy(x: Tensor, *, force: bool = False) -> NDArray[Any]:
    """A numpy array that shares this host tensor's memory. `force` detaches and moves it first."""
    x = x.detach().cpu() if force else x
    reasons, fix = _obstacles(x)
    if reasons:
        raise ExportError(
            f"numpy cannot use this tensor, because it {reasons}. numpy knows only the host's "
            f"memory, and nothing of gradients. Use tensor{fix}.numpy()."
        )
    return share(x._array)


def array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    """What `np.asarray(x)`, and so matplotlib, calls."""
    return np.array(numpy(x), dtype, copy=copy)


def array_wrap(x: Tensor, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
    """What `np.exp(x)` and its like call on their result, so that they give a tensor."""
    if sys._getframe(1).f_globals.get("__name__", "").startswith("numpy."):  # it needs an array
        return result[()] if return_scalar else result
    return x.new_tensor(np.asarray(result), dtype=result.dtype)


def to_numpy(x: Tensor) -> NDArray[Any]:
    """`numpy()`, under the name by which matplotlib knows that an object is an array."""
    return numpy(x)


# numpy would use our attribute of the same name, which has PyTorch's arguments or meaning.
_NAMESAKES = {"sum", "mean", "std", "var", "any", "all", "min", "max", "amin", "amax"}
_NAMESAKES |= {"size", "nonzero", "argwhere", "moveaxis", "unstack", "argmax", "argmin", "prod"}
_NAMESAKES |= {"cumsum", "cumprod", "round", "around", "clip", "real", "searchsorted"}


def array_function(x: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """What `np.mean(x)` and its like call. Other functions do as they would without it."""
    if function.__name__ in _NAMESAKES and args and args[0] is x:
        args = (numpy(x), *args[1:])
    others = [kind for kind in types if not issubclass(kind, Tensor)]
    return np.empty(0).__array_function__(function, others, args, kwargs)


def dlpack_device(x: Tensor) -> tuple[int, int]:
    """The DLPack code of the tensor's device, and its index."""
    return x.device.backend.description.dlpack_code, x.device._number


def dlpack(
    x: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule, as the array API standard describes it."""
    if x.layout.name != "strided":
        raise BufferError("DLPack has no sparse layouts. Use tensor.to_dense() first.")
    if x.dtype.name == "bfloat16":
        raise BufferError("numpy makes the capsules, and none of bfloat16. Export tensor.float().")
    to_host = dl_device is not None and tuple(dl_device) == (1, 0)
    if dl_device is not None and not to_host and x.device is host():
        raise BufferError(f"Tensors are exported to the host, (1, 0), not to {dl_device}.")
    reasons, fix = _obstacles(x)
    if x.requires_grad or (reasons and (not to_host or copy is False)):
        raise BufferError(
            f"This tensor cannot be shared through DLPack, because it {reasons}. A capsule carries "
            f"neither a graph nor a device's context. Export tensor{fix} instead."
        )
    if stream not in (None, -1):
        raise BufferError(f"The host has no streams, so stream must be None, not {stream!r}.")
    is_reversed = any(step < 0 for step in x.stride())  # PyTorch would abort the process on this
    if is_reversed and copy is False:
        raise BufferError("A view with negative strides cannot be shared. Use .contiguous() first.")
    source = x._convert(host(), x.dtype, "dlpack")
    if source is x and is_reversed:
        source = x.clone()
    if source is not x:
        copy = True  # so that the capsule says that it is one
    return to_dlpack(source, max_version=max_version, copy=copy)


@traced
def to_dlpack(x: Tensor, **request: Any) -> Any:
    return share(x._array).__dlpack__(**request)


def as_bool(x: Tensor) -> bool:
    return bool(x.item())


def as_int(x: Tensor) -> int:
    return int(x.item())


def as_float(x: Tensor) -> float:
    return float(x.item())


def as_rounded(x: Tensor, ndigits: int | None = None) -> Any:
    return round(x.item(), ndigits)


def as_index(x: Tensor) -> int:
    if x.dtype.is_floating_point or x.numel() != 1:
        raise TypeError("Only a tensor of one integer can stand for an index or a size.")
    return int(x.item())


def formatted(x: Tensor, spec: str) -> str:
    if spec and x.ndim:
        fix = "Format x.item()" if x.numel() == 1 else "Reduce it, or format each of x.tolist()"
        raise TypeError(
            f"The format {spec!r} is for a number or a 0-d tensor, but this tensor has the shape "
            f"{tuple(x.shape)}. {fix}."
        )
    return format(x.item(), spec) if not (x.ndim or x.is_meta) else object.__format__(x, spec)
