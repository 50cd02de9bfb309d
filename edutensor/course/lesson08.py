"""The checks of lesson 8, on sharing memory, owning it, and sparse layouts."""

import gc
import itertools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import chosen, expect, expect_calls, tensor_from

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
        "et.tensor(a)": (et.tensor(a), "`tensor` always copies into new memory."),
        "et.from_numpy(a)": (et.from_numpy(a), "`from_numpy` uses the array's own memory."),
        "et.from_dlpack(a)": (et.from_dlpack(a), "DLPack hands over an address, not the values."),
        "et.from_numpy(a).float()": (
            et.from_numpy(a).float(),
            "The array is float32 already. With nothing to convert, a conversion returns the very "
            "tensor that it was given.",
        ),
        "et.from_numpy(a).double()": (
            et.from_numpy(a).double(),
            "Elements of 8 bytes need new memory, since the array's have 4.",
        ),
        "et.from_numpy(a).to('sim:0')": (
            et.from_numpy(a).to("sim:0"),
            "A device has its own memory, and nothing keeps it in sync with the host's.",
        ),
    }
    a[0] = 99
    for code, (tensor, reason) in cases.items():
        chosen(answers, code, (True, False), tensor[0].item() == 99, reason)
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
    for count in (3, 5):
        with tried(f"With count={count}"):
            frames = tensor_from("film", film(camera := _Camera(), count))
        reads = int(camera.buffer[0]) // 10
        expect(f"With count={count}, the number of reads", reads, count)
        expect(
            f"The film of {count} frames",
            frames,
            [[10 * number] * 2 for number in range(1, count + 1)],
            (
                [[10 * count] * 2] * count,
                "Each tensor in the list still shares the camera's one buffer, and `stack` copies "
                "too late. Each frame needs a real copy before the next read.",
            ),
        )
    return "Each frame is copied while the buffer still holds it."


@exercise
def picture_over_blob(picture: Callable[[bytearray], Tensor]) -> str:
    """A tensor that shares the padded rows which follow a header."""
    for height, width, padding in ((2, 3, 1), (4, 2, 3), (3, 5, 0)):
        rows = [[float(10 * i + j + 1) for j in range(width)] for i in range(height)]
        blob = bytearray(struct.pack("3i", height, width, 4 * (width + padding)))
        for row in rows:
            blob += struct.pack(f"{width + padding}f", *row, *[-1] * padding)
        case = f"With height={height}, width={width} and pitch={4 * (width + padding)}"
        with tried(case):
            found = tensor_from("picture", picture(blob))
        expect(f"{case}, the dtype", found.dtype, et.float32)
        expect(f"{case}, the shape", tuple(found.shape), (height, width))
        numbers, cells = np.frombuffer(bytes(blob), np.float32), np.indices((height, width))
        header = "The offset has to skip the header: how many float32 elements fit in its 12 bytes?"
        expect(
            f"{case}, the picture",
            found,
            rows,
            (numbers[cells[0] * (width + padding) + cells[1]], header),
            (numbers[cells[0] * width + cells[1]], header),
            (
                numbers[3 + cells[0] * width + cells[1]],
                "The -1s are padding: the stride from row to row follows from the pitch.",
            ),
        )
        struct.pack_into("f", blob, 12, 99)
        require(found[0, 0].item() == 99, "The values are right, but they are a copy. Share them.")
    return "An offset skips the header and a stride skips the padding. No byte was moved."


class _BufferPool:
    """Lends one buffer, and counts how often it comes back."""

    def __init__(self) -> None:
        self.buffer = bytearray(struct.pack("4f", 1, 2, 3, 4))
        self.lent = self.releases = 0

    def acquire(self) -> bytearray:
        self.lent += 1
        return self.buffer

    def release(self, buffer: bytearray) -> None:
        self.releases += buffer is self.buffer


@exercise
def borrowed_frame(next_frame: Callable[[Any], Tensor]) -> str:
    """A tensor over a pool's buffer, which goes back when its last view goes."""
    pool = _BufferPool()
    frame = tensor_from("next_frame", next_frame(pool))
    expect("The number of calls of `acquire`", pool.lent, 1)
    expect("The frame's dtype", frame.dtype, et.float32)
    expect("The frame", frame, [1, 2, 3, 4])
    struct.pack_into("f", pool.buffer, 0, 99)
    require(frame[0].item() == 99, "The frame is a copy. Make the tensor share the buffer.")
    require(
        not pool.releases,
        "The buffer went back too early: the camera may overwrite it while the tensor is in use. "
        "Don't call `release` yourself. Pass it to `from_blob` as the deleter.",
    )
    view = frame.detach()[:2]
    del frame
    require(
        not pool.releases,
        "The buffer went back with the tensor, while a view still reads it. Tie it to the storage.",
    )
    del view
    if not pool.releases:
        gc.collect()  # an answer may hold the tensor in a cycle
    require(
        pool.releases,
        "The last view has gone, but `pool.release(buffer)` was never called, so the pool will "
        "run out of buffers. A deleter is called with one argument, the buffer.",
    )
    require(
        pool.releases == 1, "The buffer went back twice, so the pool could hand it to two users."
    )
    return "The buffer stays in use until the last view is deleted, and is then released once."


_Matrix = list[list[float]]


def _csr(matrix: _Matrix, keep: Callable[[float], bool] = bool) -> tuple[list[float], ...]:
    counts = [sum(map(keep, row)) for row in matrix]
    columns: list[float] = [j for row in matrix for j, value in enumerate(row) if keep(value)]
    values = [value for row in matrix for value in row if keep(value)]
    return [0, *itertools.accumulate(counts)], columns, values


@exercise
def csr_by_hand(to_csr: Callable[[list[list[float]]], Sequence[Sequence[float]]]) -> str:
    """The row starts, columns and values of a matrix."""
    matrices: list[_Matrix] = [
        [[0, 4, 0, 2]],
        [[1, 0], [2, 3], [0, 4]],
        [[0, 0], [0, 5], [0, 0], [6, 0]],
        [[-1, 0], [0, 0.5]],
        [[3, 0, 3]],
        [[0, 0, 0], [0, 0, 0]],
    ]
    expect_calls(
        "to_csr",
        to_csr,
        [(matrix,) for matrix in matrices],
        _csr,
        (
            lambda m: ([0, *np.diff(_csr(m)[0])], *_csr(m)[1:]),
            "A start is a place in the list of values: a running total, not one row's count.",
        ),
        (
            lambda m: _csr(list(filter(any, m))),
            "An empty row needs a start too, or later rows shift.",
        ),
        (
            lambda m: _csr(m, lambda value: value > 0),
            "Only zeros are left out. A negative number is an entry.",
        ),
        (
            lambda m: (_csr(m)[0], [row.index(v) for row in m for v in row if v], _csr(m)[2]),
            "Equal values have different columns. Count along the row, not by value.",
        ),
        (
            lambda m: (list(range(len(_csr(m)[1]) + 1)), *_csr(m)[1:]),
            "That adds a start for each entry. There is one for each row.",
        ),
        (
            lambda m: ([0, *_csr(m)[0][:-1]], *_csr(m)[1:]),
            "`starts` has its first 0 already. After each row, append where the next one starts.",
        ),
    )
    return "Those are the three arrays that `to_sparse_csr` makes."
