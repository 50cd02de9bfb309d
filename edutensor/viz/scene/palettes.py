"""Brings a picture down to a palette while keeping its flat colours exact.

Pillow's own methods average neighbouring colours, and would merge the pale tints that tell one
device's lane from another's.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

_EXACT = 48
_BLENDED = 200
"""For the soft edges of letters and lines. A GIF needs an entry to spare, for "unchanged"."""


def _counts(bitmap: PIL.Image.Image) -> dict[Any, int]:
    return {color: count for count, color in bitmap.getcolors(1 << 20) or ()}


def _flat_parts(bitmap: PIL.Image.Image) -> PIL.Image.Image:
    """The pixels that equal their neighbours. A key's few would lose to the edges of letters."""
    packed = np.asarray(bitmap.convert("RGBX")).view("<u4")[..., 0]
    own = packed[:-2, :-2]
    is_flat = (own == packed[2:, :-2]) & (own == packed[:-2, 2:]) & (own == packed[1:-1, 1:-1])
    return PIL.Image.fromarray(own[is_flat].view(np.uint8).reshape(1, -1, 4)[..., :3])


def palette_of(
    bitmaps: Iterable[PIL.Image.Image], exact: int = _EXACT, others: int = _BLENDED
) -> NDArray[np.uint8]:
    """The commonest flat colours as they are, and a spread of others that covers the rest."""
    counts: Counter[Any] = Counter()
    for bitmap in bitmaps:
        counts.update(_counts(bitmap).keys())
        counts.update(_counts(_flat_parts(bitmap)))
    colors = np.array([color for color, _ in counts.most_common()], np.uint8)
    spread = PIL.Image.fromarray(colors[None]).quantize(others, PIL.Image.Quantize.MAXCOVERAGE)
    blended = np.array(spread.getpalette(), np.uint8).reshape(-1, 3)[:others]
    return np.unique(np.concatenate([colors[:exact], blended]), axis=0)


def indexed(bitmap: PIL.Image.Image, palette: NDArray[np.uint8]) -> PIL.Image.Image:
    """The bitmap with each pixel in the palette's nearest colour."""
    colors, entries = np.array(list(_counts(bitmap)), np.int32), palette.astype(np.int32)
    distances = (entries**2).sum(axis=1) - 2 * colors @ entries.T  # less a constant in each row
    nearest = np.zeros(1 << 24, np.uint8)
    nearest[colors[:, 0] | colors[:, 1] << 8 | colors[:, 2] << 16] = distances.argmin(axis=1)
    packed = np.asarray(bitmap.convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
    picture = PIL.Image.fromarray(nearest[packed])
    picture.putpalette(palette.tobytes())
    return picture
