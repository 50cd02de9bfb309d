"""Summarizes a tensor's values as a `Statistics`: a few figures, a histogram and a thumbnail."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.recording.log import BINS, THUMBNAIL_SIDE, Statistics, Thumbnail

_DIGITS = np.frombuffer(b"0123456789abcdefx", np.uint8)
_PIECE = 1 << 16  # values at a time, so that their float64 copy stays small


@np.errstate(all="ignore")
def statistics_of(values: NDArray[Any]) -> Statistics:
    """All but the counts are of the finite values."""
    finite = values.ravel("K")
    low, high = float(finite.min()), float(finite.max())
    nans = infinities = 0
    if not (math.isfinite(low) and math.isfinite(high)):
        nans, infinities = (int(test(finite).sum()) for test in (np.isnan, np.isinf))
        finite = finite[np.isfinite(finite)]
        if not finite.size:
            return Statistics(nans=nans, infinities=infinities, thumbnail=_thumbnail(values))
        low, high = float(finite.min()), float(finite.max())
    unit = max(-low, high) or 1.0  # in which no square overflows or vanishes
    first, width = low / unit, (high / unit - low / unit) or 1.0
    total = squares = 0.0
    counts = np.zeros(BINS + 1, np.int64)
    for start in range(0, finite.size, _PIECE):
        piece = np.divide(finite[start : start + _PIECE], unit, dtype=np.float64)
        total, squares = total + float(piece.sum()), squares + float(np.square(piece).sum())
        piece -= first
        piece *= BINS / width
        counts += np.bincount(piece.astype(np.intp), minlength=BINS + 1)
    counts[-2] += counts[-1]  # the largest value belongs to the last bin
    return Statistics(
        low,
        high,
        total / finite.size * unit,
        math.sqrt(squares) * unit,
        finite.size - int(np.count_nonzero(finite != 0)),
        nans,
        infinities,
        tuple(counts[:-1].tolist()),
        _thumbnail(values),
    )


def _thumbnail(values: NDArray[Any]) -> Thumbnail | None:
    """The first matrix, or the first image if three channels lead up to it."""
    if values.ndim < 2:
        return None
    is_color = values.ndim > 2 and values.shape[-3] == 3 and min(values.shape[-2:]) >= 8
    first = values[(0,) * (values.ndim - 2 - is_color)]
    down, across = (-(-n // THUMBNAIL_SIDE) for n in values.shape[-2:])
    picture = first[..., ::down, ::across].astype(np.float64)
    picture = picture.transpose(1, 2, 0) if is_color else picture
    is_finite = np.isfinite(picture)
    known = picture[is_finite]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    shares = (picture / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    levels = np.where(is_finite, shares * 15 + 0.5, 16).astype(np.intp)
    rows, columns = picture.shape[:2]
    digits = _DIGITS[levels].tobytes().decode()
    return Thumbnail(rows, columns, 3 if is_color else 1, low, high, digits)
