"""A scene as a matplotlib figure: the source of PNG, PDF and GIF pictures.

Figures are built outside pyplot, which would show each of them a second time in a notebook.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
import numpy as np
import PIL.Image
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import BboxImage
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox

from edutensor.viz.engine.colors import PAPER
from edutensor.viz.engine.fonts import font_file, glyph
from edutensor.viz.engine.marks import DASH, Label, Shape
from edutensor.viz.engine.palettes import indexed, palette_of
from edutensor.viz.engine.scene import Scene

_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "C": Path.CURVE4, "Z": Path.CLOSEPOLY}
_SMALL_AREA = 1e6


class _QuickText(Text):
    """Text that is painted from cached outlines. matplotlib renders every glyph afresh, which
    takes milliseconds a label, and a graph has hundreds of labels."""

    label: Label

    def draw(self, renderer: RendererBase) -> None:
        label = self.label
        glyphs = [glyph(character, label.bold, label.mono) for character in label.text]
        untouched = (self.get_text(), self.get_fontsize()) == (label.text, label.size)
        outlines = [each.outline for each in glyphs if each.outline is not None]
        if not (isinstance(renderer, RendererAgg) and untouched and len(outlines) == len(glyphs)):
            return super().draw(renderer)
        starts = np.cumsum([0] + [each.advance for each in glyphs])
        vertices = np.concatenate([points for points, _ in outlines])
        vertices[:, 0] += np.repeat(starts[:-1], [len(codes) for _, codes in outlines])
        left = self.get_position()[0] + label.bounds()[0] - label.x
        place = Affine2D().scale(label.size, -label.size).translate(left, self.get_position()[1])
        pen = renderer.new_gc()
        pen.set_linewidth(0)
        pen.set_snap(False)
        if self.get_visible():
            path = Path(vertices, np.concatenate([codes for _, codes in outlines]))
            color = matplotlib.colors.to_rgba(self.get_color())
            renderer.draw_path(pen, path, place + self.get_transform(), color)  # type: ignore[no-untyped-call]
        return None


@contextmanager
def _own_style() -> Iterator[None]:
    """Set aside the reader's own matplotlib style, which could crop a picture or call TeX."""
    style: Any = {
        key: value
        for key, value in matplotlib.rcParamsDefault.items()
        if key.startswith(("savefig.", "path.", "text.", "figure.", "lines."))
    }
    with matplotlib.rc_context(style | {"lines.scale_dashes": False}), warnings.catch_warnings():
        # A name in a script that DejaVu lacks is right in the browser, and boxes in a still.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def to_figure(scene: Scene) -> Figure:
    """A figure with an artist for every mark. One pixel of the scene is one point of it."""
    # A small picture gets pixels to spare. A large one would be slow, and would bloat a notebook.
    dpi = 108 if scene.width * scene.height <= _SMALL_AREA else 72
    with _own_style():
        figure = Figure((scene.width / 72, scene.height / 72), dpi=dpi, facecolor=PAPER)
        FigureCanvasAgg(figure)
        upright = Affine2D().scale(1 / scene.width, -1 / scene.height).translate(0, 1)
        place = upright + figure.transFigure
        for order, mark in enumerate(scene.marks):
            artist: PathPatch | Text | BboxImage
            if isinstance(mark, Shape):
                artist = _patch(mark, place)
            elif isinstance(mark, Label):
                artist = _text(mark, place)
            else:
                frame = TransformedBbox(Bbox.from_extents(*mark.frame), place)
                artist = BboxImage(frame, interpolation="nearest", origin="upper")
                artist.set_data(mark.pixels)
            artist.set_zorder(order)
            figure.add_artist(artist)
    return figure


def _patch(shape: Shape, place: Transform) -> PathPatch:
    corners = [(op, point) for op, points in shape.outline for point in points or [(0, 0)]]
    return PathPatch(
        Path([point for _, point in corners], [_CODES[op] for op, _ in corners]),
        facecolor=shape.fill or "none",
        edgecolor=shape.edge or "none",
        linewidth=shape.thickness if shape.edge else 0,
        linestyle=(0, DASH) if shape.dashed else "solid",
        joinstyle="round",
        transform=place,
    )


@cache
def _font(size: float, bold: bool, mono: bool) -> FontProperties:
    return FontProperties(fname=font_file(bold, mono), size=size)


def _text(label: Label, place: Transform) -> Text:
    text = _QuickText(
        label.x,
        label.baseline,
        label.text,
        color=label.color,
        horizontalalignment=label.align,
        fontproperties=_font(label.size, label.bold, label.mono),
        parse_math=False,
        transform=place,
    )
    text.label = label
    return text


def to_bitmap(scene: Scene) -> PIL.Image.Image:
    canvas = FigureCanvasAgg(to_figure(scene))
    with _own_style():
        canvas.draw()  # type: ignore[no-untyped-call]
    pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    return PIL.Image.fromarray(pixels).convert("RGB")


def to_png(scene: Scene) -> bytes:
    """The scene as a PNG with a palette, which halves the size of a saved notebook."""
    bitmap, file = to_bitmap(scene), io.BytesIO()
    indexed(bitmap, palette_of([bitmap])).save(file, "PNG")
    return file.getvalue()


def to_pdf(scene: Scene) -> bytes:
    file = io.BytesIO()
    with _own_style():
        to_figure(scene).savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()


def to_gif(frames: Sequence[Scene], milliseconds: int) -> bytes:
    """With one palette for all frames, nothing flickers, and a frame stores only what changed."""
    palette = palette_of(map(to_bitmap, [*frames[:: len(frames) // 12 + 1], frames[-1]]))
    first, *rest = (indexed(to_bitmap(frame), palette) for frame in frames)
    durations = [milliseconds] * len(rest) + [3 * milliseconds]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()
