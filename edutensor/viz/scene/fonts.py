"""Measuring text, so that a layout can make room for it or cut it to fit.

Views use DejaVu, which ships with matplotlib, so the measures are the same on every machine.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.ft2font import FT2Font
    from numpy.typing import NDArray

SIZE = 14
"""The usual size of text. Nothing under 12 can be read from the back of a hall."""

_EM = 100
_IN_A_SHAPE = re.compile(r"\d, \d")


class Glyph(NamedTuple):
    """One character at size 1: how far it moves the pen, and its outline."""

    advance: float
    vertices: NDArray[np.float64]
    codes: NDArray[np.uint8]


def font_file(bold: bool, mono: bool) -> Path:
    import matplotlib

    name = f"DejaVuSans{'Mono' if mono else ''}{'-Bold' if bold else ''}.ttf"
    return Path(matplotlib.get_data_path(), "fonts", "ttf", name)


@cache
def _font(bold: bool, mono: bool) -> FT2Font:
    from matplotlib.ft2font import FT2Font

    font = FT2Font(str(font_file(bold, mono)))
    font.set_size(_EM, 72)
    return font


@cache
def glyph(character: str, bold: bool, mono: bool) -> Glyph:
    from matplotlib.ft2font import LoadFlags

    font = _font(bold, mono)
    index = font.get_char_index(ord(character))  # 0 is a placeholder, for all that the font lacks
    loaded = font.load_glyph(index, flags=LoadFlags.NO_HINTING)
    vertices, codes = font.get_path()
    # A browser borrows a missing character from another font, and those are wide.
    advance = loaded.linearHoriAdvance / 65536 / _EM if index else 1.15
    return Glyph(advance, vertices / _EM, codes.astype("uint8"))


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out as Python would."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1] for c in text
    )


def measure(text: str, size: float = SIZE, *, bold: bool = False, mono: bool = False) -> float:
    """The width of one line of text."""
    return size * sum(glyph(character, bold, mono).advance for character in printable(text))


def fit(
    text: str, width: float, size: float = SIZE, *, bold: bool = False, mono: bool = False
) -> str:
    """The text, cut short with an ellipsis if it is wider than `width`."""
    text = printable(text)
    if _prefix(text, width, size, bold, mono) == len(text):
        return text
    room = width - measure("…", size, bold=bold, mono=mono)
    return text[: _prefix(text, room, size, bold, mono)].rstrip() + "…" if room >= 0 else ""


def wrap(
    text: str, width: float, size: float = SIZE, *, bold: bool = False, mono: bool = False
) -> list[str]:
    """The text as lines no wider than `width`, broken at spaces where there are any."""
    lines = []
    for rest in map(printable, text.splitlines()):
        while (end := max(1, _prefix(rest, width, size, bold, mono))) < len(rest):
            spaces = [at for at in range(1, end + 1) if rest[at] == " "]
            # A shape such as (8, 3) reads better in one piece.
            good = [at for at in spaces if not _IN_A_SHAPE.fullmatch(rest, at - 2, at + 2)]
            end = (good or spaces or [end])[-1]
            lines.append(rest[:end])
            rest = rest[end:].lstrip(" ")
        lines.append(rest)
    return lines


def _prefix(text: str, width: float, size: float, bold: bool, mono: bool) -> int:
    """How many characters from the start of the text fit in the width."""
    for count, character in enumerate(text):
        width -= size * glyph(character, bold, mono).advance
        if width < -1e-6:
            return count
    return len(text)
