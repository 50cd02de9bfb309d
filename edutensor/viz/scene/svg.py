"""A scene as SVG. Each group of marks lists the steps at which it shows, for the player.

The marks are written out here, since matplotlib's own SVG has no such lists or hover text, and
takes a second for a graph of sixty nodes.
"""

import base64
import struct
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from html import escape
from itertools import groupby
from operator import attrgetter

from edutensor.viz.scene.colors import BACKGROUND
from edutensor.viz.scene.fonts import LEGIBLE, SIZE, printable
from edutensor.viz.scene.marks import (
    DASH,
    Bounds,
    Image,
    Label,
    Mark,
    Segment,
    Shape,
    Shown,
    Target,
)
from edutensor.viz.scene.scene import Scene

# The stand-ins have the same widths as DejaVu, or narrower ones.
_SANS = "'DejaVu Sans', Verdana, sans-serif"
_MONO = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


def to_svg(
    marks: Sequence[Mark],
    frame: Bounds,
    steps: int | None,
    targets: Mapping[int, Target] | None = None,
    pinned: int = 0,
) -> str:
    """An SVG element for the part of a scene that lies in the frame. With no `steps`, all of
    the marks show."""
    left, top, right, bottom = frame
    width, height = right - left, bottom - top
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:g} {top:g} {width:g} {height:g}" '
        f'width="{width:g}" height="{height:g}" font-family="{_SANS}" stroke-linejoin="round" '
        'xml:space="preserve">'
    ]
    for shown, group in groupby(marks[: len(marks) - pinned], key=attrgetter("shown")):
        parts += [_opening(shown, steps), *map(_element, group), "</g>"]
    if pinned:
        parts += ['<g class="pinned">', *map(_element, marks[-pinned:]), "</g>"]
    for number, target in (targets or {}).items():
        x0, y0, x1, y1 = target.frame
        parts.append(
            f'{_opening(target.shown, steps)}<rect data-target="{number}" role="button" '
            f'tabindex="0" aria-label="{escape(printable(target.label))}" x="{x0:.1f}" '
            f'y="{y0:.1f}" width="{x1 - x0:.1f}" height="{y1 - y0:.1f}" rx="5"/></g>'
        )
    return "".join([*parts, "</svg>"])


def to_svg_file(scene: Scene) -> bytes:
    """A still scene as a file of its own."""
    background = Scene()
    background.box(0, 0, scene.width, scene.height, fill=BACKGROUND)
    return to_svg(background.marks + scene.marks, (0, 0, scene.width, scene.height), None).encode()


def least_scale(marks: Sequence[Mark]) -> float:
    """How far a drawing can shrink while all of its labels can be read."""
    return LEGIBLE / min({mark.size for mark in marks if isinstance(mark, Label)}, default=SIZE)


def runs_text(shown: Shown, steps: int) -> str:
    """`2-5 7-8` for the steps 2, 3, 4 and 7."""
    return " ".join([f"{max(run.start, 0)}-{min(run.stop, steps)}" for run in shown.runs])


def _opening(shown: Shown, steps: int | None) -> str:
    when = ""
    if steps:
        runs = runs_text(shown, steps)
        when = "" if runs == f"0-{steps}" else f' data-steps="{runs}"'
    if not shown.hover:
        return f"<g{when}>"
    title = escape("\n".join(map(printable, shown.hover.splitlines())))
    return f'<g class="hover"{when}><title>{title}</title>'


def _element(mark: Mark) -> str:
    if isinstance(mark, Shape):
        return _path(mark)
    return _text(mark) if isinstance(mark, Label) else _image(mark)


@lru_cache(maxsize=1 << 14)  # repeated blocks have the same shapes
def _outline(segments: tuple[Segment, ...]) -> str:
    return "".join([op + " ".join([f"{x:.1f} {y:.1f}" for x, y in at]) for op, at in segments])


def _path(shape: Shape) -> str:
    outline = _outline(tuple(shape.outline))
    stroke = f' stroke="{shape.edge}" stroke-width="{shape.thickness:g}"' if shape.edge else ""
    dashes = f' stroke-dasharray="{DASH[0]:g} {DASH[1]:g}"' if shape.dashed else ""
    return f'<path d="{outline}" fill="{shape.fill or "none"}"{stroke}{dashes}/>'


def _text(label: Label) -> str:
    style = f'font-size="{label.size:g}" fill="{label.color}" text-anchor="{_ANCHORS[label.align]}"'
    if label.bold:
        style += ' font-weight="bold"'
    if label.mono:
        # Code is marked by position, so it must be as wide as measured, whatever the font.
        left, _, right, _ = label.bounds()
        style += f' font-family="{_MONO}" textLength="{right - left:.1f}"'
    return f'<text x="{label.x:.1f}" y="{label.baseline:.1f}" {style}>{escape(label.text)}</text>'


def _png(image: Image) -> bytes:
    """Written here, since Python in a browser has no Pillow."""
    header = struct.pack(">2I5B", *image.pixels.shape[1::-1], 8, 6, 0, 0, 0)  # 8-bit RGBA
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image.pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    )


def _image(image: Image) -> str:
    left, top, right, bottom = image.frame
    return (
        f'<image x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}" '
        f'height="{bottom - top:.1f}" preserveAspectRatio="none" style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{base64.b64encode(_png(image)).decode()}"/>'
    )
