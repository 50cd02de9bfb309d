"""The colours of every view, and what becomes of them in a dark theme.

Devices take Okabe and Ito's palette, which colour-blind readers can tell apart. Colour never
carries a meaning alone: a device always has its name beside it.
"""

import colorsys
import zlib
from functools import lru_cache

BACKGROUND = "#ffffff"
PANEL = "#f3f4f6"
"""The ground of a side panel or a table's head."""
FAINT = "#cfd4da"
"""Grid lines, and things that have not happened yet."""
MUTED = "#565e68"
INK = "#16191d"
MARKER = "#ffe680"
"""A highlighter pen: goes behind whatever happens at this step."""
GRADIENT = "#6b2fb3"
WARNING = "#9a4d00"
ERROR = "#c0202a"
SERIES = ("#4b3fa8", "#c9a227", "#b23a6f", "#2a8f88", "#8b939c")
"""For things that are not devices: kinds of memory, curves, classes."""

_HOST = "#0072b2"
_DEVICES = ("#56b4e9", "#d55e00", "#e69f00", "#cc79a7", "#999933", "#009e73")


def device_color(device: str) -> str:
    """The colour of a device. It depends on the name alone, so every picture agrees."""
    prefix, _, index = device.partition(":")
    if prefix == "cpu":
        return _HOST
    if prefix == "meta":
        return MUTED
    place = zlib.crc32(prefix.encode()) + (int(index) if index.isdecimal() else 0)
    return _DEVICES[place % len(_DEVICES)]


@lru_cache(maxsize=1024)
def tint(color: str, strength: float = 0.16) -> str:
    """The colour thinned with white. Up to a strength of 0.4, `INK` is easy to read on it."""
    return _join(*(1 - strength * (1 - channel) for channel in _split(color)))


@lru_cache(maxsize=1024)
def darkened(color: str) -> str:
    """What stands for the colour in a dark theme: the same hue, with light and dark swapped."""
    if color == _HOST or color in _DEVICES:
        return color
    hue, lightness, saturation = colorsys.rgb_to_hls(*_split(color))
    if (
        lightness < 0.6
    ):  # A text colour. The square root keeps middle tones legible on the dark background.
        return _join(*colorsys.hls_to_rgb(hue, 0.08 + 0.9 * (1 - lightness) ** 0.5, saturation))
    return _join(*colorsys.hls_to_rgb(hue, 0.08 + 0.8 * (1 - lightness), 0.6 * saturation))


def _split(color: str) -> list[float]:
    return [channel / 255 for channel in bytes.fromhex(color.removeprefix("#"))]


def _join(*channels: float) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
