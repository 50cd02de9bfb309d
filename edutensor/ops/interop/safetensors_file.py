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
from typing import IO, Any

from edutensor.core import dtypes
from edutensor.core.array import Array
from edutensor.ops.host_data import WIDENED
from edutensor.ops.interop.elements import CheckpointError, File, bytes_of, damaged, read_array
from edutensor.registry import Device

_NAMES = {"BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "BF16": "bfloat16"}
_NAMES |= {f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
_NAMES |= {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}
_CODES = {name: code for code, name in _NAMES.items()}
LONGEST_HEADER = 100_000_000  # the format's limit, in bytes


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
        yield bytes_of(arrays[name])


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
        self._file.seek(self._start + entry["data_offsets"][0])
        shape, dtype = tuple(entry["shape"]), _NAMES[entry["dtype"]]
        return read_array(self.label, self._file, shape, dtype, device)


@contextmanager
def opened(f: File, label: str = "The file") -> Iterator[OpenFile]:
    """Check a file, first by its header alone, and keep it open for reading."""
    with ExitStack() as stack:
        if isinstance(f, str | os.PathLike):
            label, path = str(f), Path(f).expanduser()
            file: IO[bytes] = stack.enter_context(path.open("rb"))
        else:
            path, file = None, f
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
            raise damaged(label, error) from None
        yield OpenFile(label, file, header)


def _header(label: str, file: IO[bytes]) -> tuple[bytes, dict[str, Any]]:
    """The bytes before the elements, and what they say."""
    start = file.read(10)  # as far as the shortest header, which is {}
    if not isinstance(start, bytes):
        raise TypeError('The file was opened as text. Open it with the mode "rb".')
    length = int.from_bytes(start[:8], "little")
    if not is_safetensors(start):
        raise foreign(label, start + file.read(54))
    while (missing := 8 + length - len(start)) and (more := file.read(missing)):
        start += more
    try:
        return start, json.loads(start[8:])
    except (ValueError, RecursionError) as error:
        raise damaged(label, error) from None


def is_safetensors(start: bytes) -> bool:
    """Whether a file that starts so has a header's length, and then a header."""
    return start[8:9] == b"{" and 2 <= int.from_bytes(start[:8], "little") <= LONGEST_HEADER


def foreign(label: str, start: bytes) -> CheckpointError:
    """The error for a file that is no checkpoint, which says what it is if the start shows that."""
    text = start.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if text.startswith(b"version https://git-lfs"):
        return CheckpointError(
            f"{label} is a Git LFS pointer: a few lines that stand for the real file. Fetch that "
            "with `git lfs pull`."
        )
    if text.startswith((b"<!doctype", b"<html", b"<?xml")):
        return CheckpointError(
            f"{label} is a web page, and not a checkpoint. Download the file itself, by its "
            '"raw" or "download" link.'
        )
    if start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")):
        return CheckpointError(f"{label} is compressed. Unpack it first.")
    if start[:1] == b"\x80" and start[1:2] in b"\x02\x03\x04\x05":
        return CheckpointError(
            f"{label} is a pickle, but not one that torch.save wrote, or it is cut off. If you "
            "trust it, open it with pickle.load."
        )
    fact = f"starts with {start[:16]!r}" if start else "has 0 bytes left to read"
    return CheckpointError(
        f"{label} is not a safetensors checkpoint, nor one of PyTorch's: it {fact}. Give a file "
        "that `save` or the safetensors library wrote."
    )
