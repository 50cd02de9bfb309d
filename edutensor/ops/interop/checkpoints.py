"""`save` and `load`. A checkpoint is one of PyTorch's files, or a safetensors file.

A safetensors file holds names, shapes and bytes, and never code. A flat dict of tensors is stored
under its own keys, so PyTorch's tools read it too. Anything nested is stored under dotted paths,
with an outline in the file's metadata that says how to rebuild it.
"""

from __future__ import annotations

import inspect
import json
import os
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Set, ValuesView
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from edutensor.core.array import Array
from edutensor.core.errors import describe
from edutensor.ops import Tensor
from edutensor.ops.errors import warn
from edutensor.ops.interop.elements import CheckpointError, File, MapLocation, Placer
from edutensor.ops.interop.safetensors_file import (
    LONGEST_HEADER,
    OpenFile,
    foreign,
    header_too_long,
    is_safetensors,
    opened,
    pieces,
)
from edutensor.saving import replacing

__all__ = ["load", "save"]

_VERSION = 1
_PYTORCH_NAMES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".tar")
_SAFETENSORS_NAMES = (".safetensors", ".st")
_MAGIC = bytes.fromhex("6cfc9c46f9206aa85019")  # in the first pickle of PyTorch's older files


def save(
    obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Write a checkpoint: PyTorch's file for a name such as `.pt` or `.pth`, else safetensors.

    `f` is a path or an open binary file. If saving to a path fails, the old file stays whole.
    What safetensors cannot hold, such as a whole model, is written as PyTorch's file too.
    """
    is_path = isinstance(f, str | os.PathLike)
    if not is_path and not hasattr(f, "write"):
        raise TypeError(
            f"save writes to a path or an open binary file, not to {describe(f)}. "
            "What is saved comes first: save(model.state_dict(), path)."
        )
    name, write = str(f if is_path else getattr(f, "name", "")).lower(), None
    try:
        if _use_new_zipfile_serialization and not name.endswith(_PYTORCH_NAMES):
            try:
                write = _safetensors_writer(obj)
            except TypeError:
                if name.endswith(_SAFETENSORS_NAMES):
                    raise
        if write is None:
            from edutensor.ops.interop import torch_file  # only now, as zipfile is slow to import

            write = torch_file.writer(obj, pickle_protocol, _use_new_zipfile_serialization)
    except RecursionError:
        raise ValueError(
            "This cannot be saved: its lists and dicts are nested too deeply. To collect items, "
            "write items.append(item), not items = [items, item]."
        ) from None
    with replacing(f) if isinstance(f, str | os.PathLike) else nullcontext(f) as file:
        write(file)


def _safetensors_writer(obj: Any) -> Callable[[IO[bytes]], None]:
    arrays: dict[str, Array] = {}
    if (nbytes := _least_bytes(obj, {})) > LONGEST_HEADER:
        raise header_too_long(nbytes)
    outline = json.dumps({"version": _VERSION, "root": _outline(obj, "", arrays)})

    def write(file: IO[bytes]) -> None:
        # "pt" tells other libraries that the weights are laid out as PyTorch's.
        for piece in pieces(arrays, {"format": "pt", "edutensor": outline}):
            file.write(piece)

    return write


def _least_bytes(obj: Any, measured: dict[int, tuple[Any, int | None]]) -> int:
    """A lower bound on the outline's length. A list that comes again is measured once."""
    if not isinstance(obj, list | tuple | Mapping):
        return len(obj) + 3 if isinstance(obj, str) else 3
    if id(obj) not in measured:
        measured[id(obj)] = obj, None  # held, so that no other object takes its id
        items = obj.values() if isinstance(obj, Mapping) else obj
        measured[id(obj)] = obj, 2 + sum([_least_bytes(item, measured) for item in items])
    if (nbytes := measured[id(obj)][1]) is None:
        raise ValueError("This cannot be saved: a list or dict in it contains itself.")
    return nbytes


def _outline(obj: Any, path: str, arrays: dict[str, Array]) -> Any:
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
        pairs = {"dict": [[inner("key", key), inner(key, value)] for key, value in obj.items()]}
        versions = getattr(obj, "_metadata", None)  # a state_dict has one for each module
        return pairs | {"metadata": inner("_metadata", versions)} if versions else pairs
    if not isinstance(obj, Tensor) or obj.layout.name != "strided":
        raise _cannot_save(obj, path)
    name = path or "tensor"
    while name in arrays or name == "__metadata__":  # as in {"a.b": x, "a": {"b": y}}
        name += "'"
    arrays[name] = obj._array
    return {"tensor": name, "device": str(obj.device), "requires_grad": obj.requires_grad}


def _cannot_save(obj: object, path: str) -> TypeError:
    fix = "Turn it into tensors, numbers or strings."
    if isinstance(obj, Tensor):
        fix = "Save its .to_dense(), or its indices and values."
    elif hasattr(obj, "state_dict"):
        fix = "Save its .state_dict(), and load that into one that you build again."
    elif inspect.ismethod(obj):
        fix = f"Call it, with parentheses: .{obj.__name__}()."
    elif isinstance(obj, Iterator | Set | ValuesView | range):
        fix = "Collect its items first, with list(...)."
    elif isinstance(obj, np.ndarray):
        fix = "Make a tensor of it with tensor(...)."
    return TypeError(
        f"{repr(path) if path else 'This'} is of type {type(obj).__name__}, which cannot be saved: "
        f"a safetensors file holds dense tensors and plain data, and never code. {fix} "
        "Or give the file a name that ends in .pt."
    )


def load(
    f: File,
    map_location: MapLocation = None,
    *,
    weights_only: bool | None = True,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read what `save` or `torch.save` wrote, or any safetensors file as a dict of tensors.

    Tensors go to `map_location`; without it, back to where they were, or for a file that does not
    say, to the default device. No code from a file runs, unless `weights_only=False` allows it.
    `mmap` changes nothing, and `encoding` is for the strings of Python 2.
    """
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "read"):
        raise TypeError(
            f"load reads a path or an open binary file, not {describe(f)}. "
            "To fill a model, write model.load_state_dict(load(path))."
        )
    with ExitStack() as stack:
        if isinstance(f, str | os.PathLike):
            label = str(f)
            file: IO[bytes] = stack.enter_context(Path(f).expanduser().open("rb"))
        else:
            label, file = "The file", f
        place = Placer(label, map_location)
        if not isinstance(file.read(0), bytes):
            raise TypeError('The file was opened as text. Open it with the mode "rb".')
        if not (hasattr(file, "seekable") and file.seekable()):
            stream, f = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file := f)
            file.seek(0)
        position, start = file.tell(), file.read(512)
        file.seek(position)
        if is_safetensors(start):
            return _load_safetensors(f, label, place)
        if start.startswith(b"PK"):
            container = "zip"
        elif start.startswith(b"\x80") and _MAGIC in start[:24]:
            container = "stream"
        elif start[257:262] == b"ustar":
            container = "tar"
        else:
            raise foreign(label, start)
        from edutensor.ops.interop import torch_file

        is_safe = weights_only is None or bool(weights_only)
        try:
            return torch_file.Loader(label, file, place, is_safe, encoding).load(container)
        except CheckpointError:
            file.seek(position)  # for another try, perhaps with weights_only=False
            raise


def _load_safetensors(f: File, label: str, place: Placer) -> Any:
    with opened(f, label) as file:

        def tensor(name: str, device: str | None = None, requires_grad: bool = False) -> Tensor:
            return Tensor(place(partial(file.read, name), device)).requires_grad_(requires_grad)

        if "edutensor" not in file.metadata:
            return {name: tensor(name) for name in file.dtypes}
        outline, added = _checked_outline(file)
        result, unplaced = _rebuilt(outline, tensor), []
        for name in added:
            if room := _place_for(name, result):
                room[0][room[1]] = tensor(name)
            else:
                unplaced.append(name)
    if unplaced:
        warn(
            f"Another tool has added {unplaced} to {file.label}, and what was saved has no dict "
            "with room for that. safetensors.numpy.load_file reads all of the file's tensors."
        )
    return result


def _checked_outline(file: OpenFile) -> tuple[Any, list[str]]:
    """The outline, and the tensors that it leaves out.

    This is a dry run, which keeps the faults of a file apart from those of a device.
    """
    named = set()

    def check(name: str, device: str, requires_grad: bool) -> None:
        named.add(name)
        can_be_tracked = file.dtypes[name].is_floating_point
        if not isinstance(device, str) or not (
            requires_grad is False or requires_grad is can_be_tracked
        ):
            raise ValueError(f"bad settings for {name}")

    try:
        outline = json.loads(file.metadata["edutensor"])
        if outline["version"] == _VERSION:
            _rebuilt(outline["root"], check)
            return outline["root"], [name for name in file.dtypes if name not in named]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise CheckpointError(
            f"{file.label} is damaged: its outline does not describe its tensors ({error!r:.100}). "
            "safetensors.numpy.load_file can still read those."
        ) from None
    raise CheckpointError(
        f"{file.label} has checkpoint format {outline['version']!r:.20}, and this edutensor reads "
        f"{_VERSION}. Upgrade edutensor."
    )


def _place_for(path: str, obj: Any) -> tuple[dict[Any, Any], str] | None:
    """The innermost dict along a dotted path, and the rest of the path, if that key is free."""
    if not isinstance(obj, dict | list | tuple):
        return None
    for key, value in obj.items() if isinstance(obj, dict) else enumerate(obj):
        rest = path.removeprefix(f"{key}.")
        if rest != path and (place := _place_for(rest, value)):
            return place
    return (obj, path) if isinstance(obj, dict) and path not in obj else None


def _rebuilt(outline: Any, tensor: Callable[[str, str, bool], object]) -> Any:
    if isinstance(outline, list):
        return [_rebuilt(item, tensor) for item in outline]
    if not isinstance(outline, dict):
        return outline
    if "tensor" in outline:
        return tensor(outline["tensor"], outline["device"], outline["requires_grad"])
    if "tuple" in outline:
        return tuple(_rebuilt(outline["tuple"], tensor))
    if "metadata" not in outline:
        return dict(_rebuilt(outline["dict"], tensor))
    state = OrderedDict(_rebuilt(outline["dict"], tensor))
    vars(state)["_metadata"] = _rebuilt(outline["metadata"], tensor)
    return state
