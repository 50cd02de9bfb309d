"""Reads MNIST, and the data sets that copy its files, such as Fashion-MNIST.

An IDX file is two zero bytes, a byte for the element type, a byte for the number of axes, the size
of each axis in four bytes, most significant first, and then the elements.
"""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from edutensor.datasets.examples import Examples, on_device
from edutensor.registry import DeviceLike

# A small gzip file can unpack to any size. The largest set of this family has half of this.
_MOST_BYTES = 2**30


def mnist(
    folder: str | os.PathLike[str], train: bool = True, *, device: DeviceLike | None = None
) -> Examples:
    """Images `(n, 1, height, width)` from 0 to 1, and their labels, from the IDX files in a folder.

    The files may be gzipped, and named like `train-images-idx3-ubyte` or `train-images.idx3-ubyte`.
    `train=False` reads the test set, whose names start with `t10k`.
    """
    if not isinstance(train, bool):
        raise TypeError(f"train is True or False, not {train!r}.")
    root, part = Path(folder).expanduser(), "train" if train else "t10k"
    images_at, labels_at = _find_set(root, part)
    labels = _read(labels_at, 1)
    images = _read(images_at, 3, len(labels))
    return on_device(np.divide(images[:, None], 255, dtype=np.float32), labels, device)


def _find_set(root: Path, part: str) -> tuple[Path, Path]:
    """The images and labels of one set. torchvision keeps each set in `NAME/raw` below its root."""
    images, labels = _names(f"{part}-images", 3), _names(f"{part}-labels", 1)
    usual = [root, root / "MNIST"]
    folders = [folder for folder in usual if _find(folder, images)][:1] or [
        raw.parent for raw in sorted(root.glob("*/raw")) if _find(raw.parent, images)
    ]
    if len(folders) > 1:
        raise ValueError(
            f"{root} holds several data sets: {', '.join(folder.name for folder in folders)}. "
            f"Give the folder of one, such as {folders[0]}."
        )
    folder = folders[0] if folders else root
    images_at, labels_at = _find(folder, images), _find(folder, labels)
    if images_at and labels_at:
        return images_at, labels_at
    names = labels if images_at else images
    problem = f"has no {names[0]} or {names[1]}, gzipped or not"
    raise FileNotFoundError(
        f"{folder} {problem if folder.is_dir() else 'is not a folder'}. Nothing is downloaded: "
        "get the data set's four IDX files, and give the folder that holds them."
    )


def _names(stem: str, ndim: int) -> list[str]:
    return [f"{stem}{joint}idx{ndim}-ubyte{end}" for end in ("", ".gz") for joint in "-."]


def _find(folder: Path, names: list[str]) -> Path | None:
    """Unzipping often puts a file into a folder of its own name."""
    paths = (folder / inner / name for inner in ("", *names, "raw") for name in names)
    return next(filter(Path.is_file, paths), None)


def _read(path: Path, ndim: int, count: int | None = None) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"  # browsers may unpack a file and keep its name
        file.seek(0)
        try:
            return _parse(gzip.open(file) if is_packed else file, ndim, count)  # type: ignore[arg-type]
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{path} cannot be read as IDX data: {error}. Get a fresh copy of the file."
            ) from None


def _parse(file: IO[bytes], ndim: int, count: int | None) -> NDArray[np.uint8]:
    header, magic = file.read(4 + 4 * ndim), bytes([0, 0, 8, ndim])
    if len(header) < 4 + 4 * ndim:
        raise ValueError(f"it ends after {len(header)} bytes")
    if not header.startswith(magic):
        kind = "labels" if ndim == 1 else "images"
        raise ValueError(f"it starts with {header[:4]!r}, and a file of {kind} with {magic!r}")
    shape = struct.unpack(f">{ndim}I", header[4:])
    if count not in (None, shape[0]):
        raise ValueError(f"it declares {shape[0]} images, but there are {count} labels")
    if (size := math.prod(shape)) > _MOST_BYTES or max(shape) > _MOST_BYTES or 0 in shape[1:]:
        raise ValueError(
            f"it declares the shape {shape}, and the limit is 1 to {_MOST_BYTES} bytes"
        )
    # Look for the end first, which takes no memory, in case the header lies.
    file.seek(len(header) + size - 1)
    if len(last := file.read(2)) != 1:
        how = "goes on after" if last else "is cut off before the end of"
        raise ValueError(f"it {how} the {size} bytes of its shape {shape}")
    file.seek(len(header))
    return np.frombuffer(file.read(size), np.uint8).reshape(shape)
