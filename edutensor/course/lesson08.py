"""The checks of lesson 8, on sharing memory, owning it, and sparse layouts."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require

__all__ = [
    "borrowed_frame",
    "csr_by_hand",
    "picture_over_blob",
    "separate_frames",
    "who_sees_the_write",
]


@exercise
def who_sees_the_write(answers: Mapping[str, bool]) -> str:
    """For six ways to make a tensor from an array, whether it sees a later write to the array."""
    a = np.zeros(4, dtype=np.float32)
    cases = {
        "et.tensor(a)": (et.tensor(a), "`tensor` always makes memory of its own."),
        "et.from_numpy(a)": (et.from_numpy(a), "`from_numpy` only describes the array's memory."),
        "et.from_dlpack(a)": (et.from_dlpack(a), "DLPack hands over an address, not the values."),
        "et.from_numpy(a).float()": (
            et.from_numpy(a).float(),
            "The array is float32 already. With nothing to convert, a conversion returns the very "
            "tensor that it was given.",
        ),
        "et.from_numpy(a).double()": (
            et.from_numpy(a).double(),
            "Elements of 8 bytes cannot lie where elements of 4 do.",
        ),
        "et.from_numpy(a).to('sim:0')": (
            et.from_numpy(a).to("sim:0"),
            "A device has its own memory, and nothing keeps it in step with the host's.",
        ),
    }
    a[0] = 99
    for code, (tensor, reason) in cases.items():
        require(answers[code] in (True, False), f"Write True or False for `{code}`, unquoted.")
        require(answers[code] == (tensor[0].item() == 99), f"Think again about `{code}`. {reason}")
    return "A conversion copies only if it must, so never rely on one to give you a copy."


class _Camera:
    """Returns the same array for every frame."""

    def __init__(self) -> None:
        self.buffer = np.zeros(2, dtype=np.float32)

    def read(self) -> NDArray[np.float32]:
        self.buffer += 10
        return self.buffer


@exercise
def separate_frames(film: Callable[[Any, int], Tensor]) -> str:
    """Frames from a camera that reuses its buffer, one in each row."""
    frames = film(_Camera(), 3).tolist()
    require(
        frames != [[30, 30]] * 3,
        "All the rows show the last frame. Each tensor in the list still shares the camera's one "
        "buffer, and `stack` copies too late. Each frame needs a real copy before the next read.",
    )
    require(
        frames == [[10, 10], [20, 20], [30, 30]],
        f"Frames of 10s, 20s and 30s came out as {frames}. Read once for each frame.",
    )
    return "Each frame is copied while the buffer still holds it."


@exercise
def picture_over_blob(picture: Callable[[bytearray], Tensor]) -> str:
    """A tensor that shares the padded rows which follow a header."""
    for height, width, padding in ((2, 3, 1), (4, 2, 3)):
        rows = [[float(10 * i + j + 1) for j in range(width)] for i in range(height)]
        blob = bytearray(struct.pack("3i", height, width, 4 * (width + padding)))
        for row in rows:
            blob += struct.pack(f"{width + padding}f", *row, *[-1] * padding)
        found = picture(blob)
        require(
            found.dtype is et.float32 and found.shape == (height, width),
            f"Expected float32 of shape {(height, width)}, not {found.dtype.name} of shape "
            f"{tuple(found.shape)}.",
        )
        require(
            found[0, 0].item() == rows[0][0],
            "The first pixel is wrong. The offset has to skip the header: how many float32 "
            "elements would fit in its 12 bytes?",
        )
        require(
            found.tolist() == rows,
            f"With a pitch of {4 * (width + padding)} bytes, {rows} came out as {found.tolist()}. "
            "The -1s are padding: the stride from row to row follows from the pitch.",
        )
        struct.pack_into("f", blob, 12, 99)
        require(found[0, 0].item() == 99, "The values are right, but they are a copy. Share them.")
    return "An offset skips the header and a stride skips the padding. No byte was moved."


class _BufferPool:
    """Lends one buffer, and counts how often it comes back."""

    def __init__(self) -> None:
        self.buffer = bytearray(struct.pack("4f", 1, 2, 3, 4))
        self.releases = 0

    def acquire(self) -> bytearray:
        return self.buffer

    def release(self, buffer: bytearray) -> None:
        self.releases += buffer is self.buffer


@exercise
def borrowed_frame(next_frame: Callable[[Any], Tensor]) -> str:
    """A tensor over a pool's buffer, which goes back when its last view goes."""
    pool = _BufferPool()
    frame = next_frame(pool)
    require(frame.tolist() == [1, 2, 3, 4], "The frame is four float32 numbers, from byte 0 on.")
    struct.pack_into("f", pool.buffer, 0, 99)
    require(frame[0].item() == 99, "The frame is a copy. Lay it over the buffer itself.")
    require(
        not pool.releases,
        "The buffer went back too early: the camera may overwrite it while the tensor is in use. "
        "Don't call `release` yourself. Pass it to something that knows when.",
    )
    view = frame.detach()[:2]
    del frame
    require(
        not pool.releases,
        "The buffer went back with the tensor, while a view still reads it. Tie it to the storage.",
    )
    del view
    require(pool.releases, "The buffer never went back, so the pool will run dry.")
    require(pool.releases == 1, "The buffer went back twice, so two users could be lent it.")
    return "The buffer outlives the tensor for the sake of a view, and then goes back once."


@exercise
def csr_by_hand(to_csr: Callable[[list[list[float]]], Sequence[Sequence[float]]]) -> str:
    """The row starts, columns and values of a matrix."""
    cases: list[tuple[list[list[float]], str]] = [
        ([[0, 4, 0, 2]], "Keep each entry that is not 0, with its column, and mark the end."),
        (
            [[1, 0], [2, 3], [0, 4]],
            "A start is a place in the list of values: a running total, not one row's count.",
        ),
        ([[0, 0], [0, 5], [0, 0], [6, 0]], "An empty row needs a start too, or later rows shift."),
        ([[-1, 0], [0, 2]], "Only zeros are left out. A negative number is an entry."),
        ([[3, 0, 3]], "Equal values have different columns. Count along the row, not by value."),
    ]
    for matrix, misconception in cases:
        csr = et.tensor(matrix).to_sparse_csr()
        expected = [part.tolist() for part in (csr.crow_indices(), csr.col_indices(), csr.values())]
        found = [list(part) for part in to_csr(matrix)]
        require(found == expected, f"{matrix} gave {found}, not {expected}. {misconception}")
    return "Those are the three arrays that `to_sparse_csr` makes."
