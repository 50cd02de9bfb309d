"""One conversion as two cards, before and after, with what it did to the numbers between them."""

import math
from itertools import islice, product

from edutensor.recording.log import ArrayInfo, CastSample, Number, TensorInfo
from edutensor.recording.units import size_text
from edutensor.viz.captions.numerals import number
from edutensor.viz.captions.storage_labels import StorageLabels, form
from edutensor.viz.conversions_view.totals import ConversionEvent
from edutensor.viz.panels.frames import draw_device
from edutensor.viz.scene import Scene, colors, device_color, wrap

TOP, BOTTOM = 46, 268
_CARD = 372
_LEFTS = 16, 572


class Cards:
    """Names, sizes and draws the two sides of a recording's conversions."""

    def __init__(self, labels: StorageLabels) -> None:
        self._labels = labels

    def name(self, array: ArrayInfo | None) -> str:
        if isinstance(array, TensorInfo) and (array.name or array.parts):
            return array.name or "a sparse tensor"
        if array is None:
            return "the other library's array"
        whole = array if array.storage is None else self._labels.arrays.get(array.storage, array)
        is_view = (whole.shape, whole.strides) != (array.shape, array.strides)
        is_view &= array.storage in self._labels.tensors  # and is not a scratch buffer
        return ("a view of " if is_view else "") + self._labels.name(array.storage)

    def size(self, array: ArrayInfo) -> int:
        return sum(part.nbytes for _, part in self._parts(array))

    def _parts(self, array: ArrayInfo) -> list[tuple[str, ArrayInfo]]:
        parts = array.parts if isinstance(array, TensorInfo) else ()
        return [(name, self._labels.log.tensors[n]) for name, n in parts] or [("elements", array)]

    def draw(self, scene: Scene, step: int, each: ConversionEvent) -> None:
        for x, array in zip(_LEFTS, (each.before, each.after), strict=True):
            device = array.device if array else each.event.device
            left = 12 + draw_device(scene, (x, TOP, _CARD, BOTTOM - TOP), device, step)
            name, room = self.name(array), x + _CARD - 12 - left
            scene.text(left, TOP + 22, name, size=16, bold=True, width=room, steps=step)
            if array:
                used = scene.text(
                    x + _CARD - 14,
                    TOP + 56,
                    size_text(self.size(array)),
                    size=16,
                    align="right",
                    width=100,
                    steps=step,
                )
                scene.text(
                    x + 14, TOP + 56, form(array), size=16, width=_CARD - 40 - used, steps=step
                )
                scene.text(
                    x + 14,
                    TOP + 80,
                    layout_of(array),
                    color=colors.MUTED,
                    width=_CARD - 28,
                    steps=step,
                )
        left, right = _LEFTS[0] + _CARD, _LEFTS[1]
        middle, room = (left + right) / 2, right - left - 12
        scene.text(
            middle, TOP + 30, each.kind, size=18, bold=True, align="center", width=room, steps=step
        )
        scene.arrow(
            [(left + 10, TOP + 56), (right - 10, TOP + 56)],
            color=colors.INK,
            thickness=3,
            dashed=each.kind == "share",
            steps=step,
        )
        lines = [f"{size_text(each.nbytes)} written", *wrap(f"cause: {each.cause}", room)[:2]]
        for row, text in enumerate(lines):
            scene.text(middle, TOP + 78 + 19 * row, text, align="center", width=room, steps=step)
        if each.event.sample:
            _draw_sample(scene, step, each.event.sample)
        elif each.kind == "share":
            text = "one block of memory, seen from both sides"
            scene.box(
                110, TOP + 140, 740, 48, fill=colors.MARKER, edge=colors.INK, radius=6, steps=step
            )
            scene.text(480, TOP + 164, text, size=16, bold=True, align="center", steps=step)
        elif each.before and each.after:
            scale = max(self.size(each.before), self.size(each.after), 1)
            for x, array in zip(_LEFTS, (each.before, each.after), strict=True):
                if each.kind == "compaction":
                    _draw_cells(
                        scene,
                        step,
                        x,
                        "where the first elements lie in the storage",
                        _addresses(array),
                    )
                elif values := each.kind != "layout change" and self._values(each):
                    _draw_cells(scene, step, x, "the first values", values)
                else:
                    self._draw_parts(scene, step, x, array, scale)

    def _values(self, each: ConversionEvent) -> list[str]:
        """The values that were copied, if the recording read them at either end."""
        for array in filter(None, (each.after, each.before)):
            for tensor in self._labels.tensors.get(
                -1 if array.storage is None else array.storage, []
            )[:50]:
                same = (tensor.shape, tensor.offset, tensor.version) == (
                    array.shape,
                    array.offset,
                    array.version,
                )
                if same and tensor.strides == array.strides and tensor.values:
                    return [number(value) for value in tensor.values[:4]]
        return []

    def _draw_parts(self, scene: Scene, step: int, x: float, array: ArrayInfo, scale: int) -> None:
        """A bar for each block of memory, to one scale on both sides."""
        for row, (name, part) in enumerate(self._parts(array)[:3]):
            y, color = TOP + 110 + 38 * row, device_color(array.device)
            scene.text(x + 14, y, f"{name}: {form(part)}", width=_CARD - 28, steps=step)
            scene.box(
                x + 14,
                y + 11,
                max(2, (_CARD - 28) * part.nbytes / scale),
                13,
                fill=color,
                steps=step,
                hover=f"{part.nbytes:,} bytes",
            )


def layout_of(array: ArrayInfo) -> str:
    if isinstance(array, TensorInfo) and array.parts:
        return array.layout
    return "in the host's own memory" if array.storage is None else f"strides {array.strides}"


def _addresses(array: ArrayInfo) -> list[str]:
    first = islice(product(*(range(min(length, 8)) for length in array.shape)), 8)
    places = (
        sum(i * step for i, step in zip(index, array.strides, strict=False)) for index in first
    )
    texts = [str(array.offset + place) for place in places]
    return texts if all(len(text) <= 3 for text in texts) else texts[:5]


def _draw_cells(scene: Scene, step: int, x: float, title: str, cells: list[str]) -> None:
    scene.text(x + 14, TOP + 126, title, color=colors.MUTED, steps=step)
    width = (_CARD - 28) / max(len(cells), 4)
    for column, cell in enumerate(cells):
        left = x + 14 + column * width
        scene.box(
            left,
            TOP + 144,
            width,
            40,
            fill=colors.BACKGROUND,
            edge=colors.MUTED,
            thickness=1,
            steps=step,
        )
        scene.text(
            left + width / 2, TOP + 164, cell, size=15, align="center", width=width - 4, steps=step
        )


def pair_texts(before: Number, after: Number) -> tuple[str, str]:
    """Both values, with as many digits as it takes to tell them apart."""
    for digits in (6, 9, 17):
        old, new = (f"{x:.{digits}g}" if isinstance(x, float) else str(x) for x in (before, after))
        if before == after or f"{before:.{digits}g}" != f"{after:.{digits}g}":
            break
    return old, new


def _cast_effect(before: Number, after: Number) -> tuple[str, str]:
    """What a cast did to one value, and the colour to say it in."""
    if before == after or (math.isnan(before) and math.isnan(after)):
        return "exact", colors.MUTED
    if isinstance(after, bool):
        return "became True", colors.WARNING
    if math.isinf(after) or (isinstance(after, int) and not abs(after - before) < 1):
        return "overflowed", colors.ERROR
    return ("became zero", colors.ERROR) if after == 0 else ("rounded", colors.WARNING)


def _draw_sample(scene: Scene, step: int, sample: CastSample) -> None:
    for row, pair in enumerate(sample.pairs[:5]):
        y, (old, new), (effect, color) = (
            TOP + 126 + 20 * row,
            pair_texts(*pair),
            _cast_effect(*pair),
        )
        scene.text(
            _LEFTS[0] + _CARD - 14,
            y,
            old,
            size=15,
            mono=True,
            align="right",
            width=_CARD - 28,
            steps=step,
        )
        scene.text(
            480,
            y,
            f"{effect} →",
            bold=color != colors.MUTED,
            color=color,
            align="center",
            steps=step,
        )
        scene.text(_LEFTS[1] + 14, y, new, size=15, mono=True, width=_CARD - 28, steps=step)
