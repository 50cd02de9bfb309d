"""Measuring text, so that a layout can make room for it or cut it to fit.

Views use DejaVu. Its widths are in `widths.json`, which `tools/scripts/font_widths.py` writes,
so the measures are the same on every machine.
"""

import json
import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

SIZE = 14
"""The usual size of text. Nothing under 12 can be read from the back of a hall."""
LEGIBLE = 10.5
"""The player shows no text smaller than this, however narrow its frame."""
UNITS = 2048  # to the em
MISSING = 1.15
"""The width of a character that DejaVu lacks. A browser borrows it from a font that is wide."""

_JOINT = re.compile(r"[._,(\[/]|[a-z][A-Z]")  # between the words of a name
_KEPT_WHOLE = re.compile(r"(?<=\d,) \d|(?<=\d) ([KMGT]iB|B|[mµn]?s)\b")


def font_name(bold: bool, mono: bool) -> str:
    return f"DejaVuSans{'Mono' if mono else ''}{'-Bold' if bold else ''}"


@cache
def _widths(bold: bool, mono: bool) -> dict[str, float]:
    table = json.loads(files(__package__).joinpath("widths.json").read_bytes())
    return {c: int(n) / UNITS for n, group in table[font_name(bold, mono)].items() for c in group}


@lru_cache(maxsize=1 << 14)
def _width(text: str, bold: bool, mono: bool) -> float:
    widths = _widths(bold, mono)
    return sum(widths.get(character, MISSING) for character in printable(text))


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out as Python would."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1] for c in text
    )


def measure(text: str, size: float = SIZE, *, bold: bool = False, mono: bool = False) -> float:
    """The width of one line of text."""
    return size * _width(text, bold, mono)


def fit(
    text: str, width: float, size: float = SIZE, *, bold: bool = False, mono: bool = False
) -> str:
    """The text, cut short with an ellipsis if it is wider than `width`."""
    text = printable(text)
    if _prefix(text, width, size, bold, mono) == len(text):
        return text
    room = width - measure("…", size, bold=bold, mono=mono)
    return text[: _prefix(text, room, size, bold, mono)].rstrip() + "…" if room >= 0 else ""


def shortened(name: str, width: float, size: float = SIZE, bold: bool = False) -> str:
    """`TransformerEncoderLayer (layers.2)` becomes `Transfor… (layers.2)`."""
    name = printable(name)
    if measure(name, size, bold=bold) <= width + 1e-6:
        return name
    tail = fit(name[::-1], 0.65 * width, size, bold=bold).removesuffix("…")[::-1]
    start = next((tail.index(mark) for mark in (" (", ".") if mark in tail[:-6]), 0)
    tail = tail[start:].removeprefix(".")
    return fit(name, width - measure(tail, size, bold=bold), size, bold=bold) + tail


def wrap(
    text: str, width: float, size: float = SIZE, *, bold: bool = False, mono: bool = False
) -> list[str]:
    """The text as lines no wider than `width`, broken at spaces, or else between a name's words."""
    lines = []
    for rest in map(printable, text.splitlines()):
        while (end := max(1, _prefix(rest, width, size, bold, mono))) < len(rest):
            spaces = [at for at in range(1, end + 1) if rest[at] == " "]
            # A shape such as (8, 3) or a size such as 8 KiB reads better in one piece.
            good = [at for at in spaces if not _KEPT_WHOLE.match(rest, at)]
            joints = [at for at in range(2, end + 1) if _JOINT.match(rest, at - 1)]
            end = (good or spaces or joints or [end])[-1]
            lines.append(rest[:end])
            rest = rest[end:].lstrip(" ")
        lines.append(rest)
    return lines


def _prefix(text: str, width: float, size: float, bold: bool, mono: bool) -> int:
    """How many characters from the start of the text fit in the width."""
    if len(text) < 200 and size * _width(text, bold, mono) <= width:
        return len(text)
    widths = _widths(bold, mono)
    for count, character in enumerate(text):
        width -= size * widths.get(character, MISSING)
        if width < -1e-6:
            return count
    return len(text)
