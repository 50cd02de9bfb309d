"""`save` and `load`. A checkpoint is a safetensors file: names, shapes and bytes, and never code.

A flat dict of tensors is stored under its own keys, so PyTorch's tools read it too. Anything nested
is stored under dotted paths, with an outline in the file's metadata that says how to rebuild it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from edutensor.arrays import transfer
from edutensor.ops.host_data import as_numpy
from edutensor.plugin import DeviceError
from edutensor.registry import Device, DeviceLike, get_default_device
from edutensor.saving import replace_file
from edutensor.tensors.core import Tensor

__all__ = ["load", "save"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_VERSION = 1
_CODES = {"BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4"}
_CODES |= {"I32": "<i4", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8"}


class CheckpointError(ValueError, RuntimeError):
    """A file is not a checkpoint that we can read. PyTorch raises a RuntimeError for that."""


def save(obj: Any, f: File) -> None:
    """Write tensors, numbers, strings and None, in any nesting of dicts, lists and tuples.

    `f` is a path or an open binary file. If saving to a path fails, the old file stays whole.
    """
    arrays: dict[str, NDArray[Any]] = {}
    try:
        outline = {"version": _VERSION, "root": _outline(obj, "", arrays)}
    except RecursionError:
        raise ValueError("This cannot be saved: a list or dict in it contains itself.") from None
    # "pt" tells other libraries that the weights are laid out as PyTorch's.
    data = safetensors.numpy.save(arrays, {"format": "pt", "edutensor": json.dumps(outline)})
    if isinstance(f, str | os.PathLike):
        replace_file(f, data)
    else:
        f.write(data)


def _outline(obj: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """The object as JSON. Each tensor goes into `arrays`, and leaves its name there behind."""

    def inner(key: object, value: Any) -> Any:
        return _outline(value, f"{path}.{key}" if path else str(key), arrays)

    if isinstance(obj, np.generic):
        obj = obj.item()
    if obj is None or isinstance(obj, int | float | str):
        return obj
    if isinstance(obj, list | tuple):
        items = [inner(number, value) for number, value in enumerate(obj)]
        return items if isinstance(obj, list) else {"tuple": items}
    if isinstance(obj, Mapping):
        return {"dict": [[inner("key", key), inner(key, value)] for key, value in obj.items()]}
    if not isinstance(obj, Tensor) or obj.layout.name != "strided":
        raise _cannot_save(obj, path)
    name = path or "tensor"
    while name in arrays or name == "__metadata__":  # as in {"a.b": x, "a": {"b": y}}
        name += "'"
    arrays[name] = np.asarray(transfer.download(obj._array, "save"), order="C")
    return {"tensor": name, "device": str(obj.device), "requires_grad": obj.requires_grad}


def _cannot_save(obj: object, path: str) -> TypeError:
    fix = "Turn it into tensors, numbers or strings."
    if isinstance(obj, Tensor):
        fix = "Save its .to_dense(), or its indices and values."
    elif hasattr(obj, "state_dict"):
        fix = "Save its .state_dict(), and load that into one that you build again."
    return TypeError(
        f"{repr(path) if path else 'This'} is of type {type(obj).__name__}, which cannot be saved: "
        f"a checkpoint holds dense tensors and plain data, and never code. {fix}"
    )


def load(f: File, map_location: DeviceLike | None = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any safetensors file as a dict of tensors.

    Tensors go to `map_location`; without it, back to where they were, or for a file that does not
    say, to the default device. No code from a file runs, even if `weights_only=False` allows it.
    """
    chosen = None if map_location is None else Device(map_location)
    is_path = isinstance(f, str | os.PathLike)
    data = Path(f).expanduser().read_bytes() if isinstance(f, str | os.PathLike) else f.read()
    label = str(f) if is_path else "The file"
    try:
        entries = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise _not_safetensors(label, data, error) from None
    arrays = {name: _values(label, name, entry) for name, entry in entries.items()}
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])

    def tensor(name: str, device: str | None = None, requires_grad: bool = False) -> Tensor:
        array = transfer.upload(arrays[name], chosen or _saved_device(label, device), "load")
        return Tensor._wrap(array).requires_grad_(requires_grad)

    if (text := (header.get("__metadata__") or {}).get("edutensor")) is None:
        return {name: tensor(name) for name in header if name in arrays}
    return _rebuilt(_checked_outline(label, text, arrays), tensor)


def _checked_outline(label: str, text: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """A dry run, which keeps the faults of a file apart from those of a device."""

    def check(name: str, device: str, requires_grad: bool) -> None:
        can_be_tracked = arrays[name].dtype.kind == "f"
        if not isinstance(device, str) or not (
            requires_grad is False or requires_grad is can_be_tracked
        ):
            raise ValueError(f"bad settings for {name}")

    try:
        outline = json.loads(text)
        if outline["version"] == _VERSION:
            _rebuilt(outline["root"], check)
            return outline["root"]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise CheckpointError(
            f"{label} is damaged: its outline does not describe its tensors ({error!r:.100}). "
            "safetensors.numpy.load_file can still read those."
        ) from None
    raise CheckpointError(
        f"{label} has checkpoint format {outline['version']!r:.20}, and this edutensor reads "
        f"{_VERSION}. Upgrade edutensor."
    )


def _rebuilt(outline: Any, tensor: Callable[[str, str, bool], object]) -> Any:
    if isinstance(outline, list):
        return [_rebuilt(item, tensor) for item in outline]
    if not isinstance(outline, dict):
        return outline
    if "tensor" in outline:
        return tensor(outline["tensor"], outline["device"], outline["requires_grad"])
    if "tuple" in outline:
        return tuple(_rebuilt(outline["tuple"], tensor))
    return dict(_rebuilt(outline["dict"], tensor))


def _values(label: str, name: str, entry: dict[str, Any]) -> NDArray[Any]:
    if (code := _CODES.get(entry["dtype"])) is None:
        raise CheckpointError(
            f"{name!r} in {label} has the dtype {entry['dtype']}, which edutensor lacks. Convert "
            "it before saving: in PyTorch, with .float()."
        )
    values = np.frombuffer(entry["data"], code).reshape(entry["shape"])
    return values.view(np.uint8) != 0 if code == "?" else as_numpy(values)


def _saved_device(label: str, name: str | None) -> Device:
    try:
        return get_default_device() if name is None else Device(name)
    except DeviceError as error:
        raise type(error)(
            f"{label} was saved from {name}, which cannot be used here. Choose a device, as in "
            f"load(path, map_location='cpu').\n{error}"
        ) from None


def _not_safetensors(label: str, data: bytes, error: Exception) -> CheckpointError:
    if data[8:9] == b"{":
        return CheckpointError(
            f"{label} starts as a checkpoint does, but is cut off or damaged ({error}). It has "
            f"{len(data):,} bytes: if it is a copy or a download, get it again."
        )
    if data.startswith((b"PK\x03\x04", b"\x80")):
        return CheckpointError(
            f"{label} is a zip archive or a pickle, as torch.save writes, and not a safetensors "
            "file. edutensor never unpickles, because that can run any code. In PyTorch, write it "
            "with safetensors.torch.save_file(model.state_dict(), path)."
        )
    return CheckpointError(
        f"{label} is not a safetensors checkpoint: it has {len(data):,} bytes and starts with "
        f"{data[:16]!r}. Give a file that edutensor.save or the safetensors library wrote."
    )
