"""The bytes of a safetensors file: a header's length, that header in JSON, and then the elements.

The safetensors library judges whether a file is sound. The elements go straight between the file
and each tensor's own memory: the library's `get_tensor` and `get_slice` hold a second copy of a
tensor, and its `save_file` needs all of a device's tensors on the host at once.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.core.array import Array
from edutensor.ops.errors import check_has_values
from edutensor.ops.host_data import WIDENED
from edutensor.ops.host_room import room_for
from edutensor.plugin.dtypes import numpy_dtype
from edutensor.registry import Device, host

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_NAMES = {"BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "BF16": "bfloat16"}
_NAMES |= {f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
_NAMES |= {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}
_CODES = {name: code for code, name in _NAMES.items()}
LONGEST_HEADER = 100_000_000  # the format's limit, in bytes
_CHUNK = 2**18  # elements that are read at a time


class CheckpointError(ValueError, RuntimeError):
    """A file is not a checkpoint that we can read. PyTorch raises a RuntimeError for that."""


def header_too_long(nbytes: int) -> ValueError:
    return ValueError(
        f"This cannot be saved: its names and plain data take {nbytes:,} bytes or more, and a "
        f"checkpoint has room for {LONGEST_HEADER:,}. Turn long lists into tensors."
    )


def pieces(arrays: Mapping[str, Array], metadata: dict[str, str]) -> Iterator[bytes | memoryview]:
    """A file's contents: the header, and then one array at a time."""
    # The widest elements go first, which leaves every array aligned.
    names = sorted(arrays, key=lambda name: (-arrays[name].dtype.itemsize, name))
    entries, end = {}, 0
    for name in names:
        x = arrays[name]
        start, end = end, end + x.size * x.dtype.itemsize
        dtype, shape = _CODES[x.dtype.name], list(map(int, x.shape))
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [int(start), int(end)]}
    compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    header = compact.encode({"__metadata__": metadata, **entries}).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > LONGEST_HEADER:
        raise header_too_long(len(header))
    yield len(header).to_bytes(8, "little") + header
    for name in names:
        yield _elements(arrays[name])


def _elements(x: Array) -> memoryview:
    check_has_values(x)
    with room_for(x.size, 0 if x.geometry.is_contiguous else x.dtype.itemsize):
        values = np.asarray(launch.download(x, "save"), order="C")
    return values.reshape(-1).view(np.uint8).data


class OpenFile:
    """An open file that is known to be sound. It reads a tensor only when asked for it."""

    def __init__(self, label: str, file: IO[bytes], header: dict[str, Any]) -> None:
        self.label, self._file, self._start = label, file, file.tell()
        self.metadata: dict[str, str] = header.pop("__metadata__", None) or {}
        self._entries = header
        self.dtypes = {name: self._dtype(name, entry["dtype"]) for name, entry in header.items()}

    def _dtype(self, name: str, stored: str) -> dtypes.DType:
        if stored not in _NAMES:
            raise CheckpointError(
                f"{name!r} in {self.label} has the dtype {stored}, which edutensor lacks. Convert "
                "it before saving: in PyTorch, with .float()."
            )
        return dtypes.BY_NAME[WIDENED.get(_NAMES[stored], _NAMES[stored])]

    def read(self, name: str, device: Device) -> Array:
        """The tensor of that name, in new memory on the device."""
        entry = self._entries[name]
        out = Array.empty(tuple(entry["shape"]), self.dtypes[name], device)
        is_here = device is host()
        values = launch.download(out, "load") if is_here else np.empty(out.shape, out.dtype.numpy)
        # Bools are read as bytes, so that any byte but 0 becomes a proper True.
        stored = numpy_dtype("uint8" if entry["dtype"] == "BOOL" else _NAMES[entry["dtype"]])
        flat = values.reshape(-1)
        self._file.seek(self._start + entry["data_offsets"][0])
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            if len(data := self._file.read(size := chunk.size * stored.itemsize)) < size:
                raise CheckpointError(f"{self.label} was cut off while it was being read.")
            chunk[:] = np.frombuffer(data, stored)
        return out if is_here else launch.upload_into(out, values, "load")


@contextmanager
def opened(f: File) -> Iterator[OpenFile]:
    """Check a file, first by its header alone, and keep it open for reading."""
    with ExitStack() as stack:
        if isinstance(f, str | os.PathLike):
            label, path = str(f), Path(f).expanduser()
            file: IO[bytes] = stack.enter_context(path.open("rb"))
        else:
            label, path, file = "The file", None, f
        start, header = _header(label, file)
        if path is None or not path.is_file():  # the library checks only what is on a disk
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "stream"
            stream, file = file, stack.enter_context(path.open("w+b"))
            file.write(start)
            shutil.copyfileobj(stream, file)
            file.seek(len(start))
        import safetensors  # only now, because a browser's tab lacks it

        try:
            with safetensors.safe_open(path, "numpy"):
                pass
        except safetensors.SafetensorError as error:
            raise _damaged(label, error) from None
        yield OpenFile(label, file, header)


def _header(label: str, file: IO[bytes]) -> tuple[bytes, dict[str, Any]]:
    """The bytes before the elements, and what they say."""
    start = file.read(10)  # as far as the shortest header, which is {}
    if not isinstance(start, bytes):
        raise TypeError('The file was opened as text. Open it with the mode "rb".')
    length = int.from_bytes(start[:8], "little")
    if start[8:9] != b"{" or not 2 <= length <= LONGEST_HEADER:
        raise _foreign(label, start + file.read(6))
    while (missing := 8 + length - len(start)) and (more := file.read(missing)):
        start += more
    try:
        return start, json.loads(start[8:])
    except (ValueError, RecursionError) as error:
        raise _damaged(label, error) from None


def _damaged(label: str, error: Exception) -> CheckpointError:
    return CheckpointError(
        f"{label} starts as a checkpoint does, but is cut off or damaged ({error}). If it is a "
        "copy or a download, get it again."
    )


def _foreign(label: str, start: bytes) -> CheckpointError:
    if start.startswith((b"PK\x03\x04", b"\x80")):
        return CheckpointError(
            f"{label} is a zip archive or a pickle, as torch.save writes, and not a safetensors "
            "file. edutensor never unpickles, because that can run any code. In PyTorch, write it "
            "with safetensors.torch.save_file(model.state_dict(), path)."
        )
    fact = f"starts with {start!r}" if start else "has 0 bytes left to read"
    return CheckpointError(
        f"{label} is not a safetensors checkpoint: it {fact}. Give a file that edutensor.save or "
        "the safetensors library wrote."
    )
