"""A scene as a matplotlib figure: what `figure` returns, and the source of PDF pictures.

Figures are built outside pyplot, which would show each of them a second time in a notebook.
"""

import io
import warnings
from functools import cache

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import BboxImage
from matplotlib.patches import PathPatch
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox

from edutensor.viz.scene.bitmaps import dpi_of, own_style, path_of
from edutensor.viz.scene.colors import BACKGROUND
from edutensor.viz.scene.glyphs import font_file
from edutensor.viz.scene.marks import DASH, Label, Shape
from edutensor.viz.scene.scene import Scene


def to_figure(scene: Scene) -> Figure:
    """A figure with an artist for every mark. One pixel of the scene is one point of it."""
    with own_style():
        figure = Figure(
            (scene.width / 72, scene.height / 72), dpi=dpi_of(scene), facecolor=BACKGROUND
        )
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
    return PathPatch(
        path_of(shape),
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
    return Text(
        label.x,
        label.baseline,
        label.text,
        color=label.color,
        horizontalalignment=label.align,
        fontproperties=_font(label.size, label.bold, label.mono),
        parse_math=False,
        transform=place,
    )


def to_pdf(scene: Scene) -> bytes:
    file = io.BytesIO()
    with own_style(), warnings.catch_warnings():
        # A name in a script that DejaVu lacks is right in the browser, and boxes in a still.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        to_figure(scene).savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()
