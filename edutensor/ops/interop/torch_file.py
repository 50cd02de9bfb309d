"""The files of `torch.save`: a pickle, and the bytes of each storage that it refers to.

Since PyTorch 1.6 these are the members of a zip archive. Before that they followed one another in
one stream, and in the first releases they were in a tar archive. Published weights come in all
three. No size that a file claims is allocated before the file is known to hold that much.
"""

from __future__ import annotations

import io
import json
import pickle
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from edutensor.core.array import Array
from edutensor.core.dtypes import DType
from edutensor.ops.interop.elements import CheckpointError, Placer, bytes_of, damaged, read_array
from edutensor.ops.interop.storages import UntypedStorage
from edutensor.ops.interop.torch_pickling import Writer
from edutensor.ops.interop.torch_unpickling import Reader, SafeReader, rebuild_tensor, survey
from edutensor.plugin import DeviceError, OutOfMemoryError
from edutensor.registry import Device, host

_MAGIC, _STREAM_VERSION = 0x1950A86A20F9469CFC6C, 1001
_ALIGNMENT = 64  # of each member's bytes, so that PyTorch can map them into memory
_MOST_DEFLATED = 1032  # no data shrinks by a larger factor
# The pickle puts every storage on "cpu", which any PyTorch can load. This record has the truth.
_DEVICES = "edutensor_devices"
_BAD_BYTES = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, pickle.UnpicklingError)


def writer(obj: Any, protocol: int, as_zip: bool) -> Callable[[IO[bytes]], None]:
    """Pickle an object now, and give the function that writes its file."""
    pickled = io.BytesIO()
    pickler = Writer(pickled, protocol, () if as_zip else (None,))
    pickler.dump(obj)
    arrays = {str(key): x for key, x in enumerate(pickler.arrays)}
    devices = {key: str(x.device) for key, x in arrays.items() if x.device is not host()}

    def write_zip(file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            _add(archive, "data.pkl", pickled.getvalue())
            _add(archive, "byteorder", b"little")
            for key, x in arrays.items():
                _add(archive, f"data/{key}", bytes_of(x))
            _add(archive, _DEVICES, json.dumps(devices).encode())
            _add(archive, "version", b"3\n")

    def write_stream(file: IO[bytes]) -> None:
        sizes = {"short": 2, "int": 4, "long": 4}
        facts = {"protocol_version": _STREAM_VERSION, "little_endian": True, "type_sizes": sizes}
        for part in (_MAGIC, _STREAM_VERSION, facts | {_DEVICES: devices}):
            pickle.dump(part, file, protocol)
        file.write(pickled.getvalue() + pickle.dumps(list(arrays), protocol))
        for x in arrays.values():
            file.write(struct.pack("<q", x.size))
            file.write(bytes_of(x))

    return write_zip if as_zip else write_stream


def _add(archive: Any, name: str, data: bytes | memoryview) -> None:
    info, is_huge = zipfile.ZipInfo(f"archive/{name}"), len(data) > zipfile.ZIP64_LIMIT
    header = 30 + len(info.filename) + 4 + (20 if is_huge else 0)
    padding = -(archive.fp.tell() + header) % _ALIGNMENT
    info.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
    with archive.open(info, "w", force_zip64=is_huge) as member:
        member.write(data)


class Loader:
    """Reads one file, which must be seekable."""

    def __init__(
        self, label: str, file: IO[bytes], place: Placer, weights_only: bool, encoding: str
    ) -> None:
        self._label, self._file, self._place, self._encoding = label, file, place, encoding
        self._reader = SafeReader if weights_only else Reader
        self._storages: dict[Any, UntypedStorage] = {}
        self._innocent: BaseException | None = None  # an error that is not the file's fault
        self._start, self._end = file.tell(), file.seek(0, io.SEEK_END)
        file.seek(self._start)

    def load(self, container: str) -> Any:
        try:
            return {"zip": self._zip, "stream": self._stream, "tar": self._tar}[container]()
        except (CheckpointError, DeviceError, OutOfMemoryError):
            raise
        except Exception as error:
            if error is self._innocent:
                raise
            raise damaged(self._label, f"{type(error).__name__}: {error}") from None

    @contextmanager
    def _users_code(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._innocent = None if isinstance(error, _BAD_BYTES) else error
            raise

    def _plain(self, file: IO[bytes]) -> Any:
        return SafeReader(file, self._label, int, "utf-8").load()

    def _object(self, file: IO[bytes], stored: Callable[[Any], Any]) -> Any:
        reader = self._reader(file, self._label, stored, self._encoding)
        if not reader.is_trusted:
            return reader.load()
        with self._users_code():
            return reader.load()

    def _storage(
        self, key: Any, dtype: DType, count: int, location: str, file: Any, swap: bool = False
    ) -> UntypedStorage:
        def read(device: Device) -> Array:
            return read_array(self._label, file, (count,), dtype.name, device, swap)

        if not isinstance(location, str):
            raise damaged(self._label, "a storage has no device")
        with self._users_code():
            self._storages[key] = UntypedStorage(self._place(read, location))
        return self._storages[key]

    def _zip(self) -> Any:
        with zipfile.ZipFile(self._file) as archive:
            folder, members = self._members(archive)

            def record(name: str, default: bytes = b"") -> bytes:
                return archive.read(members[folder + name]) if folder + name in members else default

            swap = {b"little": False, b"big": True}[record("byteorder", b"little")]
            devices = json.loads(record(_DEVICES, b"{}"))

            def stored(saved_id: Any) -> UntypedStorage:
                _, dtype, key, location, count = saved_id
                if _checked(key) in self._storages and count:
                    return self._again(key, dtype)
                info = members.get(f"{folder}data/{key}")
                if not info or type(count) is not int or info.file_size != count * dtype.itemsize:
                    raise damaged(self._label, f"storage {key} is missing, or has the wrong size")
                with archive.open(info) as member:
                    location = devices.get(key, location)
                    return self._storage(key, dtype, count, location, member, swap)

            return self._object(io.BytesIO(record("data.pkl")), stored)

    def _again(self, key: Any, dtype: DType) -> UntypedStorage:
        if self._storages[key]._elements.dtype is not dtype:
            raise damaged(self._label, f"storage {key} has two dtypes")
        return self._storages[key]

    def _members(self, archive: zipfile.ZipFile) -> tuple[str, dict[str, zipfile.ZipInfo]]:
        """The folder that holds the checkpoint, and all members by name."""
        members = {info.filename: info for info in archive.infolist()}
        pickles = [name for name in members if name.rpartition("/")[2] == "data.pkl"]
        if len(pickles) != 1:
            is_numpy = members and all(name.endswith(".npy") for name in members)
            raise CheckpointError(
                f"{self._label} is a zip archive of {list(members)[:3]!s:.200}, and not one that "
                f"torch.save wrote. {'Open it with numpy.load' if is_numpy else 'Unpack it first'}."
            )
        folder = pickles[0].removesuffix("data.pkl")
        if f"{folder}constants.pkl" in members:
            raise CheckpointError(
                f"{self._label} is a TorchScript program, which edutensor cannot run. In PyTorch, "
                "save its weights: torch.save(torch.jit.load(path).state_dict(), 'weights.pth')."
            )
        if sum(info.compress_size for info in members.values()) > self._end:
            raise ValueError("its members are larger than the file")
        for info in members.values():
            most = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _MOST_DEFLATED}[info.compress_type]
            if info.file_size > info.compress_size * most:
                raise ValueError(f"{info.filename} claims more bytes than it has")
        if not any(info.CRC for info in members.values()):  # PyTorch can leave the checksums out
            for info in members.values():
                del info.CRC
        return folder, members

    def _stream(self) -> Any:
        file = self._file
        if self._plain(file) != _MAGIC or self._plain(file) != _STREAM_VERSION:
            raise ValueError("its version is unknown")
        devices, start = self._plain(file).get(_DEVICES, {}), file.tell()
        # The storages come last, and only the pickle knows their dtypes, and so their lengths.
        ids = survey(file, self._label)
        facts = {_checked(x[2]): (x[1], x[3]) for x in ids if x[0] == "storage"}
        for key in self._plain(file):
            dtype, location = facts[_checked(key)]
            self._next_storage(file, self._end, key, dtype, devices.get(key, location))

        def stored(saved_id: Any) -> Any:
            if saved_id[0] == "module":  # a class, with its source for comparison
                return saved_id[1]
            _, dtype, key, _, _, view = saved_id
            whole = self._again(_checked(key), dtype)
            return whole if view is None else _part(whole, *view[1:])

        end = file.tell()
        file.seek(start)
        result = self._object(file, stored)
        file.seek(end)  # another checkpoint may follow
        return result

    def _next_storage(self, file: IO[bytes], end: int, key: Any, dtype: DType, where: str) -> None:
        (count,) = struct.unpack("<Q", file.read(8))
        if (after := file.tell() + count * dtype.itemsize) > end:
            raise ValueError(f"it ends within storage {key}")
        self._storage(key, dtype, count, where, file)
        file.seek(after)

    def _tar(self) -> Any:
        with tarfile.open(fileobj=self._file, mode="r:") as archive:
            if not {"storages", "tensors", "pickle"} <= set(names := archive.getnames()):
                raise CheckpointError(
                    f"{self._label} is a tar archive of {names[:3]!s:.200}, and not one that "
                    "torch.save wrote. Unpack it first."
                )
            file: Any = archive.extractfile("storages")
            for _ in range(self._plain(file)):
                key, location, dtype = self._plain(file)
                self._next_storage(file, self._end, _checked(key), dtype, location)
            found: dict[Any, Any] = self._storages
            for key, whole, offset, count in self._plain(file):
                found[_checked(key)] = _part(found[_checked(whole)], offset, count)
            file = archive.extractfile("tensors")
            for _ in range(self._plain(file)):
                key, storage, _ = self._plain(file)
                (ndim,) = struct.unpack("<B7x", file.read(8))
                *axes, offset = struct.unpack(f"<{2 * ndim + 1}q", file.read(16 * ndim + 8))
                layout = offset, axes[:ndim], axes[ndim:]
                found[_checked(key)] = rebuild_tensor(found[_checked(storage)], *layout)
            file = archive.extractfile("pickle")
            return self._object(file, lambda x: x[0] if isinstance(x, tuple) else found[int(x)])


def _checked(key: Any) -> Any:
    if not isinstance(key, str | int):
        raise ValueError("a storage has no key")
    return key


def _part(whole: UntypedStorage, offset: int, count: int) -> UntypedStorage:
    """Before 0.4, a storage could be a stretch of another."""
    part = UntypedStorage(whole._elements)
    part._elements = rebuild_tensor(whole, offset, (count,), (1,))._array
    return part
