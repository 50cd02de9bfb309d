"""A scene as pixels: the source of PNG and GIF pictures.

A GIF has many frames, so marks go straight to matplotlib's rasteriser. A figure
would cost its imports, an artist for each mark, and milliseconds for each label.
"""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from edutensor.viz.scene.colors import BACKGROUND
from edutensor.viz.scene.glyphs import glyph
from edutensor.viz.scene.marks import DASH, Image, Label, Shape
from edutensor.viz.scene.palettes import indexed, palette_of
from edutensor.viz.scene.scene import Scene

_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "C": Path.CURVE4, "Z": Path.CLOSEPOLY}
_SMALL_AREA = 1e6


def own_style() -> AbstractContextManager[None]:
    """Set aside the reader's own matplotlib style, which could crop a picture or call TeX."""
    style: Any = {
        key: matplotlib.rcParamsDefault[key]
        for key in matplotlib.rcParamsDefault
        if key.startswith(("savefig.", "path.", "text.", "figure.", "lines."))
    }
    return matplotlib.rc_context(style | {"lines.scale_dashes": False})


def dpi_of(scene: Scene) -> int:
    """A small picture gets pixels to spare. A large one would be slow, and bloat a notebook."""
    return 108 if scene.width * scene.height <= _SMALL_AREA else 72


def path_of(shape: Shape) -> Path:
    corners = [(op, point) for op, points in shape.outline for point in points or [(0, 0)]]
    return Path([point for _, point in corners], [_CODES[op] for op, _ in corners])


class _Painter:
    """Paints marks on a sheet of a scene's size."""

    def __init__(self, scene: Scene) -> None:
        scale = dpi_of(scene) / 72
        width, height = round(scene.width * scale), round(scene.height * scale)
        renderer: Any = RendererAgg(width, height, dpi_of(scene))  # type: ignore[no-untyped-call]
        self.renderer = renderer
        self.place = Affine2D().scale(scale, -scale).translate(0, height)
        np.asarray(self.renderer.buffer_rgba())[:] = [*bytes.fromhex(BACKGROUND[1:]), 255]

    def shape(self, shape: Shape) -> None:
        pen = self.renderer.new_gc()
        pen.set_foreground(shape.edge or "none")
        pen.set_linewidth(shape.thickness if shape.edge else 0)
        if shape.dashed:
            pen.set_dashes(0, DASH)
        fill = to_rgba(shape.fill) if shape.fill else None
        self.renderer.draw_path(pen, path_of(shape), self.place, fill)

    def label(self, label: Label) -> None:
        glyphs = [glyph(character, label.bold, label.mono) for character in label.text]
        starts = np.cumsum([0] + [each.advance for each in glyphs[:-1]])
        vertices = np.concatenate([each.vertices for each in glyphs])
        vertices[:, 0] += np.repeat(starts, [len(each.codes) for each in glyphs])
        vertices = vertices * (label.size, -label.size) + (label.bounds()[0], label.baseline)
        pen = self.renderer.new_gc()
        pen.set_linewidth(0)
        pen.set_snap(False)
        path = Path(vertices, np.concatenate([each.codes for each in glyphs]))
        self.renderer.draw_path(pen, path, self.place, to_rgba(label.color))

    def image(self, image: Image) -> None:
        corners = self.place.transform(np.reshape(image.frame, (2, 2))).round().astype(int)
        (left, top), (right, bottom) = corners.tolist()
        size, nearest = (right - left, top - bottom), PIL.Image.Resampling.NEAREST
        pixels = np.array(PIL.Image.fromarray(image.pixels[::-1]).resize(size, nearest))
        self.renderer.draw_image(self.renderer.new_gc(), left, bottom, pixels)


def to_bitmap(scene: Scene) -> PIL.Image.Image:
    painter = _Painter(scene)
    with own_style():
        for mark in scene.marks:
            if isinstance(mark, Shape):
                painter.shape(mark)
            elif isinstance(mark, Label):
                painter.label(mark)
            else:
                painter.image(mark)
    return PIL.Image.fromarray(np.asarray(painter.renderer.buffer_rgba())).convert("RGB")


def to_png(scene: Scene) -> bytes:
    """The scene as a PNG with a palette, which halves the size of a saved notebook."""
    bitmap, file = to_bitmap(scene), io.BytesIO()
    indexed(bitmap, palette_of([bitmap])).save(file, "PNG")
    return file.getvalue()


def to_gif(frames: Sequence[Scene], milliseconds: int) -> bytes:
    """With one palette for all frames, nothing flickers, and a frame stores only what changed."""
    palette = palette_of(map(to_bitmap, [*frames[:: len(frames) // 12 + 1], frames[-1]]))
    first, *rest = (indexed(to_bitmap(frame), palette) for frame in frames)
    durations = [milliseconds] * len(rest) + [3 * milliseconds]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()
