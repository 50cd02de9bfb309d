"""Each conversion as before and after, above a ledger that totals them by line.

A transfer, a cast, a change of layout, a compaction and a share all leave the values in a new
form. The picture shows what that cost, why it ran, and what it did to the numbers.
"""

import math
from collections import Counter
from itertools import islice, product

from edutensor.trace.log import ArrayInfo, CastSample, Number, TensorInfo
from edutensor.trace.recording import Recording
from edutensor.trace.units import count, size_text
from edutensor.viz.beats import draw_code, empty_scene, ending, log_of, reason, thinned, told
from edutensor.viz.engine import Scene, View, colors, device_color, measure, tint
from edutensor.viz.holders import Holders, form
from edutensor.viz.ledger import (
    KINDS,
    Conversion,
    Line,
    conversions_of,
    line_of,
    totals_by_line,
    waste_in,
)
from edutensor.viz.numerals import listed, number

_MOST_STEPS = 100
_MOST_LINES = 8
_MOST_FINDINGS = 4
_TOP, _BOTTOM = 46, 268  # of the before and after
_CARD = 372
_LEFTS = 16, 572
_PLURALS = {"copy": "copies"}


def conversions(rec: Recording) -> View:
    """Each transfer, cast, compaction, layout change and share, and a ledger of the waste."""
    return ConversionsView(rec)


class ConversionsView(View):
    """The view that `conversions` returns. Its last step shows the waste that it found."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        self._holders = Holders(log)
        every = self._all = list(conversions_of(log))
        self._lines, self._waste = totals_by_line(log, every), waste_in(log)
        firsts = {(line_of(x.event.source), x.kind): x.position for x in reversed(every)}
        positions = set(firsts.values())
        self._shown = thinned(every, _MOST_STEPS, lambda each: each.position in positions)
        sentences = [told(each.event.source, self._sentence(each)) for each in self._shown]
        events = [each.position for each in self._shown]
        super().__init__(
            "conversions", [*sentences, self._verdict()], [*events, len(log.events) - 1]
        )

    def _name(self, array: ArrayInfo | None) -> str:
        if isinstance(array, TensorInfo) and (array.name or array.parts):
            return array.name or "a sparse tensor"
        if array is None:
            return "the other library's array"
        whole = array if array.storage is None else self._holders.arrays.get(array.storage, array)
        is_view = (whole.shape, whole.strides) != (array.shape, array.strides)
        is_view &= array.storage in self._holders.tensors  # and is not mere scratch
        return "a view of " * is_view + self._holders.name(array.storage)

    def _sentence(self, each: Conversion) -> str:
        event, before, after, size = each.event, each.before, each.after, size_text(each.nbytes)
        why = reason(each.cause)
        if each.kind == "share" or not before or not after:
            tensor = after or before
            shared = size_text(tensor.nbytes if tensor else 0)
            return (
                f"{event.name} shares the {shared} of {self._name(tensor)}. Nothing is copied, "
                "and a write on either side shows on the other."
            )
        name = self._name(after if before.storage is None and each.kind == "transfer" else before)
        if each.kind == "transfer":
            manner = "" if event.blocking else " The host does not wait for it."
            return f"{name} goes from {event.origin} to {event.device} ({size}), {why}.{manner}"
        if each.kind == "cast":
            losses = _losses(event.sample, after)
            return f"{name} is cast from {event.name} ({size}), {why}. {losses}".strip()
        if each.kind == "layout change":
            old, new = (x.layout if isinstance(x, TensorInfo) else "" for x in (before, after))
            was = size_text(self._size(before))
            return f"{event.name} takes {name} from {old} ({was}) to {new} ({size})."
        if each.kind == "compaction":
            return (
                f"{name} lies scattered in its storage, and is copied side by side ({size}), {why}."
            )
        return f"{name} is copied within {event.device} ({size}), {why}."

    def _size(self, array: ArrayInfo) -> int:
        return sum(part.nbytes for _, part in self._parts(array))

    def _parts(self, array: ArrayInfo) -> list[tuple[str, ArrayInfo]]:
        parts = array.parts if isinstance(array, TensorInfo) else ()
        return [(name, self._log.tensors[n]) for name, n in parts] or [("elements", array)]

    def _verdict(self) -> str:
        if not self._lines:
            return "Nothing was transferred, cast, compacted or shared." + ending(self._log)
        counts = {kind: sum(line.counts[kind] for line in self._lines) for kind in (*KINDS, "wait")}
        parts = [count(n, kind, _PLURALS.get(kind, "")) for kind, n in counts.items() if n]
        sentence = f"In all: {listed(parts, 7)}. "
        lines = [str(n) for n in sorted({waste.source.line for waste in self._waste})]
        where = f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"
        sentence += f"There is waste at {where}." if lines else "No waste was found."
        if len(self._shown) < len(self._all):
            sentence += f" The steps show {len(self._shown)} of {len(self._all):,}."
        return sentence + ending(self._log)

    def _columns(self) -> list[str]:
        return [kind for kind in (*KINDS, "wait") if any(line.counts[kind] for line in self._lines)]

    def _largest_lines(self, most: int) -> list[Line]:
        wasteful = {line_of(waste.source) for waste in self._waste}
        ranked = sorted(
            self._lines, key=lambda x: (line_of(x.source) not in wasteful, -x.nbytes.total())
        )
        chosen = {line_of(line.source) for line in ranked[:most]}
        return [line for line in self._lines if line_of(line.source) in chosen]

    def _table(self, step: int) -> list[list[str]]:
        if step < len(self._shown):
            each = self._shown[step]
            sides = [("before", each.before), ("after", each.after)]
            table = [["", "device", "elements", "layout", "size"]] + [
                [side, x.device, form(x), _layout(x), size_text(self._size(x))]
                for side, x in sides
                if x
            ]
            pairs = each.event.sample.pairs if each.event.sample else ()
            return table + [["value", "", "{} → {}".format(*_pair_texts(*pair))] for pair in pairs]
        columns = self._columns()
        table = [["line", *map(_heading, columns), "code"]] if self._lines else []
        for line in self._largest_lines(40):
            table.append(
                [str(line.source), *(_cell(line, kind) for kind in columns), line.source.text]
            )
        return table + [[f"{w.title}: {w.source} {w.finding} {w.fix}"] for w in self._waste[:40]]

    def _draw(self) -> Scene:
        if not self._lines:
            return empty_scene("Nothing was transferred, cast, compacted or shared.")
        scene = Scene()
        draw_code(
            scene,
            [*(each.event.source for each in self._shown), "The ledger, and what could be saved"],
        )
        for step, each in enumerate(self._shown):
            self._draw_conversion(scene, step, each)
        self._draw_waste(scene)
        scene.height = self._draw_ledger(scene, _BOTTOM + 12) + 8
        return scene

    def _draw_conversion(self, scene: Scene, step: int, each: Conversion) -> None:
        for x, array in zip(_LEFTS, (each.before, each.after), strict=True):
            device = array.device if array else each.event.device
            color = device_color(device)
            scene.box(
                x,
                _TOP,
                _CARD,
                _BOTTOM - _TOP,
                fill=tint(color, 0.07),
                edge=color,
                thickness=2,
                radius=10,
                steps=step,
            )
            used = scene.badge(x + 12, _TOP + 24, device, color, size=15, width=140, steps=step)
            scene.text(
                x + 24 + used,
                _TOP + 24,
                self._name(array),
                size=16,
                bold=True,
                width=_CARD - 36 - used,
                steps=step,
            )
            if array:
                used = scene.text(
                    x + _CARD - 14,
                    _TOP + 56,
                    size_text(self._size(array)),
                    size=16,
                    align="right",
                    width=100,
                    steps=step,
                )
                scene.text(
                    x + 14, _TOP + 56, form(array), size=16, width=_CARD - 40 - used, steps=step
                )
                scene.text(
                    x + 14,
                    _TOP + 80,
                    _layout(array),
                    color=colors.MUTED,
                    width=_CARD - 28,
                    steps=step,
                )
        left, right = _LEFTS[0] + _CARD, _LEFTS[1]
        middle, room = (left + right) / 2, right - left - 12
        scene.text(
            middle, _TOP + 30, each.kind, size=18, bold=True, align="center", width=room, steps=step
        )
        scene.arrow(
            [(left + 10, _TOP + 56), (right - 10, _TOP + 56)],
            color=colors.INK,
            thickness=3,
            dashed=each.kind == "share",
            steps=step,
        )
        for row, text in enumerate((f"{size_text(each.nbytes)} written", f"cause: {each.cause}")):
            scene.text(middle, _TOP + 80 + 21 * row, text, align="center", width=room, steps=step)
        if each.event.sample:
            _draw_sample(scene, step, each.event.sample)
        elif each.kind == "share":
            text = "one block of memory, seen from both sides"
            scene.box(
                110, _TOP + 140, 740, 48, fill=colors.MARKER, edge=colors.INK, radius=6, steps=step
            )
            scene.text(480, _TOP + 164, text, size=16, bold=True, align="center", steps=step)
        elif each.before and each.after:
            scale = max(self._size(each.before), self._size(each.after), 1)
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

    def _values(self, each: Conversion) -> list[str]:
        """The values that were copied, if the recording read them at either end."""
        for array in filter(None, (each.after, each.before)):
            for tensor in self._holders.tensors.get(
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
            y, color = _TOP + 110 + 38 * row, device_color(array.device)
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

    def _draw_waste(self, scene: Scene) -> None:
        step, shown = self.steps - 1, self._waste[:_MOST_FINDINGS]
        if not shown:
            used = scene.text(24, _TOP + 20, "No waste found:", size=16, bold=True, steps=step)
            text = "no repeated upload, round trip, wait in a loop or hidden float64."
            scene.text(32 + used, _TOP + 20, text, size=16, steps=step)
        self._draw_totals(scene, step, _TOP + max(40, 76 * len(shown)))
        pitch = min(76, (_BOTTOM - _TOP + 6) / max(len(shown), 1))
        for row, waste in enumerate(shown):
            y, middle = _TOP + row * pitch, _TOP + (row + 0.5) * pitch - 3
            scene.box(
                16,
                y,
                928,
                pitch - 6,
                fill=tint(colors.WARNING, 0.1),
                edge=colors.WARNING,
                radius=8,
                steps=step,
            )
            scene.text(
                28, middle, waste.title, size=16, bold=True, color=colors.WARNING, steps=step
            )
            scene.text(
                196,
                middle - 11,
                f"Line {waste.source.line} {waste.finding}",
                size=15,
                width=736,
                steps=step,
            )
            more = len(self._waste) - len(shown) if row == len(shown) - 1 else 0
            fix = waste.fix + (
                f"  ({count(more, 'more finding')} in the text of this step)" if more else ""
            )
            scene.text(196, middle + 11, fix, size=15, color=colors.MUTED, width=736, steps=step)

    def _draw_totals(self, scene: Scene, step: int, top: float) -> None:
        """What room the findings leave goes to where the bytes went."""
        sizes = Counter[str]()
        for each in self._all:
            route = f" from {each.event.origin} to {each.event.device}" if each.event.origin else ""
            sizes[_heading(each.kind) + route] += each.nbytes
        for row, (title, nbytes) in enumerate(sizes.most_common(max(0, int(_BOTTOM - top) // 29))):
            y, width = top + 18 + 29 * row, max(2, 500 * nbytes / max(1, *sizes.values()))
            scene.text(24, y, title, size=16, width=290, steps=step)
            scene.box(324, y - 10, width, 20, fill=colors.SERIES[0], steps=step)
            scene.text(332 + width, y, size_text(nbytes), size=16, width=110, steps=step)

    def _draw_ledger(self, scene: Scene, top: float) -> float:
        columns, lines = self._columns(), self._largest_lines(_MOST_LINES)
        if others := [line for line in self._lines if all(line is not kept for kept in lines)]:
            rest = Line(others[0].source)
            for line in others:
                rest.counts.update(line.counts)
                rest.nbytes.update(line.nbytes)
            lines.append(rest)
        widths = [
            18
            + min(
                120,
                max(measure(_heading(kind), bold=True), *(measure(_cell(x, kind)) for x in lines)),
            )
            for kind in columns
        ]
        rights = [936 - sum(widths[i + 1 :]) for i in range(len(columns))]
        wasteful, room = {line_of(waste.source) for waste in self._waste}, 936 - sum(widths) - 84
        scene.box(16, top, 928, 26, fill=colors.PANEL, radius=4)
        scene.text(24, top + 13, "line", bold=True)
        for kind, right in zip(columns, rights, strict=True):
            scene.text(right, top + 13, _heading(kind), bold=True, align="right")
        for row, line in enumerate(lines):
            y, is_rest = top + 39 + 24 * row, row == _MOST_LINES
            own = {line_of(each.source) for each in (others if is_rest else [line])}
            steps = [i for i, each in enumerate(self._shown) if line_of(each.event.source) in own]
            scene.box(16, y - 12, 928, 24, fill=colors.MARKER, radius=4, steps=steps)
            color = colors.WARNING if own & wasteful else colors.INK
            if not is_rest:
                label = f"{line.source.line}" + (" !" if own & wasteful else "")
                scene.text(24, y, label, bold=True, color=color, width=54, hover=str(line.source))
            code = count(len(others), "other line") if is_rest else line.source.text
            scene.text(82, y, code, mono=not is_rest, color=color, width=room)
            for kind, right, width in zip(columns, rights, widths, strict=True):
                scene.text(right, y, _cell(line, kind), align="right", width=width - 6)
        return top + 27 + 24 * len(lines)


def _heading(kind: str) -> str:
    return _PLURALS.get(kind, f"{kind}s")


def _cell(line: Line, kind: str) -> str:
    if kind in ("share", "wait") or not line.counts[kind]:
        return f"{line.counts[kind]:,}" if line.counts[kind] else "–"
    return f"{line.counts[kind]:,} ({size_text(line.nbytes[kind])})"


def _layout(array: ArrayInfo) -> str:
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
    scene.text(x + 14, _TOP + 126, title, color=colors.MUTED, steps=step)
    width = (_CARD - 28) / max(len(cells), 4)
    for column, cell in enumerate(cells):
        left = x + 14 + column * width
        scene.box(
            left,
            _TOP + 144,
            width,
            40,
            fill=colors.PAPER,
            edge=colors.MUTED,
            thickness=1,
            steps=step,
        )
        scene.text(
            left + width / 2, _TOP + 164, cell, size=15, align="center", width=width - 4, steps=step
        )


def _pair_texts(before: Number, after: Number) -> tuple[str, str]:
    """Both values, with as many digits as it takes to tell them apart."""
    for digits in (6, 9, 17):
        old, new = (f"{x:.{digits}g}" if isinstance(x, float) else str(x) for x in (before, after))
        if before == after or f"{before:.{digits}g}" != f"{after:.{digits}g}":
            break
    return old, new


def _fate(before: Number, after: Number) -> tuple[str, str]:
    """What a cast did to one value, and the colour to say it in."""
    if before == after or (math.isnan(before) and math.isnan(after)):
        return "exact", colors.MUTED
    if isinstance(after, bool):
        return "not zero", colors.WARNING
    if math.isinf(after) or (isinstance(after, int) and not abs(after - before) < 1):
        return "overflowed", colors.ERROR
    return ("became zero", colors.ERROR) if after == 0 else ("rounded", colors.WARNING)


def _draw_sample(scene: Scene, step: int, sample: CastSample) -> None:
    for row, pair in enumerate(sample.pairs[:5]):
        y, (old, new), (fate, color) = _TOP + 126 + 20 * row, _pair_texts(*pair), _fate(*pair)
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
            480, y, f"{fate} →", bold=color != colors.MUTED, color=color, align="center", steps=step
        )
        scene.text(_LEFTS[1] + 14, y, new, size=15, mono=True, width=_CARD - 28, steps=step)


def _losses(sample: CastSample | None, after: ArrayInfo) -> str:
    if sample is None:
        return ""
    among = ("the first " if sample.examined < math.prod(after.shape) else "") + count(
        sample.examined, "value"
    )
    counts = {
        "overflowed": sample.overflowed,
        "became zero": sample.vanished,
        "rounded": sample.rounded,
    }
    losses = [f"{n:,} {fate}" for fate, n in counts.items() if n]
    return f"Of {among}, {listed(losses) if losses else 'none changed'}."
