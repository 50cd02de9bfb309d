"""A scene as SVG, and the small style rule that switches it to a step.

Steps are grouped in blocks of 1, 2, 4, 8 and so on. Any run of steps is a few such blocks, and a
mark has a class for each of them. A step lies in one block of each size, so its rule names only
those, however large the scene is. The marks are written out here, since matplotlib's own SVG
has no classes or hover text, and takes a second for a graph of sixty nodes.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from edutensor.viz.scene.colors import PAPER
from edutensor.viz.scene.fonts import printable
from edutensor.viz.scene.marks import DASH, Bounds, Image, Label, Mark, Shape, Shown
from edutensor.viz.scene.scene import Scene

# The stand-ins have the same widths as DejaVu, or narrower ones.
_SANS = "'DejaVu Sans', Verdana, sans-serif"
_MONO = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


def blocks_of_step(step: int, steps: int) -> list[str]:
    """The classes that show at one of so many steps."""
    return [f"s{level}-{step >> level}" for level in range(steps.bit_length() + 1)]


def blocks_of_run(run: range, steps: int) -> Iterator[str]:
    """The fewest classes that, between them, show at just the steps of the run."""
    start = max(run.start, 0)
    stop = run.stop if run.stop < steps else 1 << steps.bit_length()
    level = 0
    while start < stop:
        if start & 1:
            yield f"s{level}-{start}"
        if stop & 1:
            yield f"s{level}-{stop - 1}"
        start, stop, level = (start + 1) >> 1, stop >> 1, level + 1


def to_svg(marks: Sequence[Mark], frame: Bounds, steps: int | None, attributes: str) -> str:
    """An SVG element for the part of a scene that lies in the frame. With no `steps`, all of
    the marks show."""
    left, top, right, bottom = frame
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:g} {top:g} {right - left:g} '
        f'{bottom - top:g}" font-family="{_SANS}" stroke-linejoin="round" xml:space="preserve" '
        f"{attributes}>"
    ]
    for shown, group in groupby(marks, key=lambda mark: mark.shown):
        parts += [_opening(shown, steps), *map(_element, group), "</g>"]
    return "".join([*parts, "</svg>"])


def to_svg_file(scene: Scene) -> bytes:
    """A still scene as a file of its own."""
    paper = Scene()
    paper.box(0, 0, scene.width, scene.height, fill=PAPER)
    size = f'width="{scene.width:g}" height="{scene.height:g}"'
    return to_svg(paper.marks + scene.marks, (0, 0, scene.width, scene.height), None, size).encode()


def _opening(shown: Shown, steps: int | None) -> str:
    classes = ["hover"] if shown.hover else []
    if steps and not any(0 in run and steps - 1 in run for run in shown.runs):
        classes += ["stepped", *(c for run in shown.runs for c in blocks_of_run(run, steps))]
    opening = f'<g class="{" ".join(classes)}">' if classes else "<g>"
    if shown.hover:
        lines = map(printable, shown.hover.splitlines())
        opening += "<title>" + escape("\n".join(lines)) + "</title>"
    return opening


def _element(mark: Mark) -> str:
    if isinstance(mark, Shape):
        return _path(mark)
    return _text(mark) if isinstance(mark, Label) else _image(mark)


def _path(shape: Shape) -> str:
    outline = "".join(
        op + " ".join(f"{x:.1f} {y:.1f}" for x, y in points) for op, points in shape.outline
    )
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


def _image(image: Image) -> str:
    import PIL.Image

    file = io.BytesIO()
    PIL.Image.fromarray(image.pixels).save(file, "PNG")
    left, top, right, bottom = image.frame
    return (
        f'<image x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}" '
        f'height="{bottom - top:.1f}" preserveAspectRatio="none" style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"/>'
    )
