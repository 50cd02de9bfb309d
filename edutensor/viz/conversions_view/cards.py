"""One conversion as two cards, before and after, and what it did to the numbers."""

import math
from itertools import islice, product

from edutensor.recording.log import ArrayInfo, CastSample, Number, TensorInfo
from edutensor.recording.units import size_text
from edutensor.viz.captions.numerals import number
from edutensor.viz.captions.storage_labels import StorageLabels, form
from edutensor.viz.conversions_view.totals import ConversionEvent
from edutensor.viz.panels.frames import device_badge
from edutensor.viz.scene import colors, device_color, tint
from edutensor.viz.scene.blocks import Block, Column, Meter, Panels, Row, Span, Table, Text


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

    def panels(self, step: int, each: ConversionEvent) -> Column:
        """What happened, above a card for each side."""
        title = Text(
            Span(each.kind, bold=True),
            Span(f"{size_text(each.nbytes)} written", fill=colors.PANEL),
            Span(f"cause: {each.cause}", fill=colors.PANEL),
            size=16,
        )
        sides = self._card("from", each.before, each), self._card("→ to", each.after, each)
        blocks: list[Block] = [title, Panels(sides)]
        if each.event.sample:
            blocks.append(_sample(each.event.sample))
        elif each.kind == "share":
            words = Span("one block of memory, seen from both sides", bold=True)
            blocks.append(
                Column([Text(words, align="center")], fill=colors.MARKER, edge=colors.INK)
            )
        return Column(blocks, steps=step)

    def _card(self, side: str, array: ArrayInfo | None, each: ConversionEvent) -> Column:
        device = array.device if array else each.event.device
        name = Span(self.name(array), bold=True)
        blocks: list[Block] = [Text(side, device_badge(device), name, size=15)]
        if array:
            blocks.append(Text(form(array), Span(size_text(self.size(array)), bold=True), size=15))
            blocks.append(Text(Span(layout_of(array), color=colors.MUTED)))
        if array and each.before and each.after and not each.event.sample and each.kind != "share":
            if each.kind == "compaction":
                blocks += _cells("where the first elements lie in the storage", _addresses(array))
            elif values := each.kind != "layout change" and self._values(each):
                blocks += _cells("the first values", values)
            else:
                blocks.append(
                    self._meters(array, max(self.size(each.before), self.size(each.after), 1))
                )
        return Column(blocks, fill=tint(device_color(device), 0.07), edge=device_color(device))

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

    def _meters(self, array: ArrayInfo, scale: int) -> Table:
        """A bar for each block of memory, to one scale on both sides."""
        rows = []
        for name, part in self._parts(array)[:3]:
            meter = Meter(
                part.nbytes / scale, device_color(array.device), hover=f"{part.nbytes:,} bytes"
            )
            rows += [Row([f"{name}: {form(part)}"]), Row([meter])]
        return Table("w", rows, dense=True)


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


def _cells(title: str, cells: list[str]) -> list[Block]:
    boxes = (Span(cell, fill=colors.BACKGROUND, edge=colors.MUTED) for cell in cells)
    return [Text(Span(title, color=colors.MUTED)), Text(*boxes, size=15)]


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


def _sample(sample: CastSample) -> Table:
    rows = []
    for pair in sample.pairs[:5]:
        (old, new), (effect, color) = pair_texts(*pair), _cast_effect(*pair)
        change = Span(f"{effect} →", bold=color != colors.MUTED, color=color)
        rows.append(Row([Span(old, mono=True), change, Span(new, mono=True)]))
    return Table("rrw", rows, dense=True)
