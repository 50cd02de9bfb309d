"""The outlines of characters, for stills. The fonts are those that matplotlib ships."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font, LoadFlags
from numpy.typing import NDArray

from edutensor.viz.scene.fonts import MISSING, font_name

_EM = 100


class Glyph(NamedTuple):
    """One character at size 1: how far it moves the pen, and its outline."""

    advance: float
    vertices: NDArray[np.float64]
    codes: NDArray[np.uint8]


def font_file(bold: bool, mono: bool) -> Path:
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name(bold, mono)}.ttf")


@cache
def font(bold: bool, mono: bool) -> FT2Font:
    opened = FT2Font(str(font_file(bold, mono)))
    opened.set_size(_EM, 72)
    return opened


@cache
def glyph(character: str, bold: bool, mono: bool) -> Glyph:
    face = font(bold, mono)
    index = face.get_char_index(ord(character))  # 0 is a placeholder, for all that the font lacks
    loaded = face.load_glyph(index, flags=LoadFlags.NO_HINTING)
    vertices, codes = face.get_path()
    advance = loaded.linearHoriAdvance / 65536 / _EM if index else MISSING
    return Glyph(advance, vertices / _EM, codes.astype("uint8"))
