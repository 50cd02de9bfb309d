"""Draws the steps on a laid-out diagram. Everything has its place from the first step on.

What is still to come shows as a faint outline, so the eye knows where the graph will grow.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any, NamedTuple

from edutensor.viz.captions.names import draw_name
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.tensor_facts import not_finite
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.boxes import Box
from edutensor.viz.graph_view.folding import Group
from edutensor.viz.graph_view.layout import PHONE, GraphLayout, NodeSize, lay_out
from edutensor.viz.graph_view.sequence import StepSequence
from edutensor.viz.graph_view.sidebar import Sidebar
from edutensor.viz.graph_view.targets import add_targets
from edutensor.viz.scene import WIDTH, Point, Scene, colors, device_color, measure, since, tint
from edutensor.viz.scene.marks import Segment

_HEIGHT = 42
_PAD = 9
_TOP = 44
_OPENER = 20
_WIDEST = 420
_MOST_RINGS = 4


class _Lane(NamedTuple):
    x: float
    width: float
    devices: list[str]

    @property
    def fill(self) -> str:
        return colors.PANEL if self.devices[1:] else tint(device_color(self.devices[0]), 0.07)


class Drawing:
    def __init__(self, sequence: StepSequence, inside: Callable[[Group], Any]) -> None:
        """`inside` gives the view of a call, for when its box is clicked."""
        diagram = self.diagram = sequence.diagram
        self.sequence, self.inside = sequence, inside
        self.boxes = [box for box in diagram.boxes if box in sequence.appears]
        self.texts = {box: self._text(box) for box in self.boxes}
        self.notes: dict[Box, dict[str, list[int]]] = {box: defaultdict(list) for box in self.boxes}
        """What each box says about its gradient, and at which steps."""
        saying: dict[Box, str] = {}
        for index, step in enumerate(sequence.steps):
            saying |= {box: f"✂ {box.cut}" for box in step.new[:1] if box.cut} | step.grads
            for box, text in saying.items():
                if text and box in self.notes:
                    self.notes[box][text].append(index)
        self.alarms = [
            (index, box, text)
            for index, step in enumerate(sequence.steps)
            for box, text in step.alarms.items()
            if box in self.notes
        ]
        self.widths = {box: self._width(box) for box in self.boxes}
        self.devices = sorted({box.device for box in self.boxes}, key=lambda d: (d != "cpu", d))
        place = {box: index for index, box in enumerate(self.boxes)}
        self.edges = {
            index: (place[link.source], place[link.target])
            for index, link in enumerate(diagram.links)
            if link.source in place and link.target in place
        }

    def _text(self, box: Box) -> wording.BoxText:
        """A count of parameters gives way to a title that needs its room."""
        text = wording.box_text(self.diagram, box)
        is_crowded = _upper_width(text) + _OPENER + 2 * _PAD > _WIDEST
        return text._replace(aside="") if is_crowded and "parameter" in text.aside else text

    def _width(self, box: Box) -> float:
        above, content = _upper_width(self.texts[box]), self.texts[box].content
        below = measure(content) + 12 + max(measure(n, bold=True) for n in ["", *self.notes[box]])
        tags = [measure(text, 12, bold=True) for _, other, text in self.alarms if other is box]
        below = max([below, *tags])
        # Rounded to tens, so that repeated blocks get equal sizes and share one layout.
        return min(
            20 * ceil((max(above + _OPENER * bool(box.call), below, 70) + 2 * _PAD) / 20), _WIDEST
        )

    def _sizes(self) -> list[NodeSize]:
        """What comes after a backward pass, such as the next round of a loop, starts lower down."""
        stops = sorted(backward.stop for backward in self.diagram.log.passes)
        sizes: list[NodeSize] = []
        band = len(stops)
        for box in reversed(self.boxes):  # A tensor that no op made is placed beside its first use.
            band = bisect_right(stops, box.events[0]) if box.events else band
            sizes.append(NodeSize(self.widths[box], self.devices.index(box.device), band))
        return sizes[::-1]

    def scene(self) -> Scene:
        scene = Scene(WIDTH, 90)
        if not self.boxes:
            scene.text(WIDTH / 2, 45, "no graph", color=colors.MUTED, align="center")
            return scene
        sidebar, nodes = Sidebar(self.diagram.log, self.sequence.steps), self._sizes()
        # A small graph takes the proportions at which it comes out largest on a screen.
        is_small = len(nodes) <= 30 and not self.diagram.root
        widths = (960, 860, 1040, 1120) if is_small else (960,)
        layout = min(
            (self._lay_out(nodes, width - sidebar.width) for width in widths),
            key=lambda each: max(
                (sidebar.width + each.lanes[-1][1]) / 1.8, min(each.height + 66, 640)
            ),
        )
        scene.sidebar = sidebar.width
        scene.height = self._draw_key(scene, sidebar.draw(scene) + 8)
        narrow = Scene(height=0)
        narrow.sidebar, narrow.targets = scene.sidebar, scene.targets.copy()
        self._draw_graph(scene, layout)
        if is_small and layout.lanes[-1][1] > PHONE + 1:  # a phone gets all devices in one lane
            column = self._lay_out([node._replace(lane=0) for node in nodes], PHONE)
            if column.lanes[-1][1] < layout.lanes[-1][1]:
                scene.narrow = partial(self._draw_graph, narrow, column)
        return scene

    def _lay_out(self, nodes: list[NodeSize], width: float) -> GraphLayout:
        return lay_out(nodes, list(self.edges.values()), _HEIGHT, width)

    def _draw_graph(self, scene: Scene, layout: GraphLayout) -> Scene:
        """All that lies right of the sidebar."""
        left = scene.sidebar
        scene.width = round(left + layout.lanes[-1][1] + 8)
        scene.height = round(max(scene.height, _TOP + layout.height + 14) + 8)
        self.corners = {
            b: (left + x, _TOP + y) for b, (x, y) in zip(self.boxes, layout.corners, strict=True)
        }
        routes = ([(left + x, _TOP + y) for x, y in route] for route in layout.routes)
        self.routes = dict(zip(self.edges, routes, strict=True))

        is_shared = len(layout.lanes) < len(self.devices)
        groups = [self.devices] if is_shared else [[device] for device in self.devices]
        lanes = [
            _Lane(left + start + 3, end - start - 6, devices)
            for devices, (start, end) in zip(groups, layout.lanes, strict=True)
        ]
        for lane in lanes:
            scene.box(lane.x, 8, lane.width, scene.height - 16, fill=lane.fill, radius=8)
        self._draw_highlights(scene)
        self._draw_links(scene)
        for box in self.boxes:
            self._draw_box(scene, box)
        self._draw_non_finite_tags(scene)
        self._draw_gradients(scene)
        _draw_lane_names(scene, lanes)
        frames = {b: (x, y, x + self.widths[b], y + _HEIGHT) for b, (x, y) in self.corners.items()}
        add_targets(scene, self.sequence, frames, self.inside)
        return scene

    def _draw_highlights(self, scene: Scene) -> None:
        """A step about most of the graph rings nothing, as rings everywhere point nowhere."""
        most = min(max(2, len(self.boxes) // 3), _MOST_RINGS)
        for index, step in enumerate(self.sequence.steps):
            for box in step.lit if len(step.lit) <= most else ():
                x, y = self.corners[box]
                scene.box(
                    x - 6,
                    y - 6,
                    self.widths[box] + 12,
                    _HEIGHT + 12,
                    fill=colors.MARKER,
                    edge=colors.INK,
                    radius=13,
                    steps=index,
                )
            if lit := step.lit or step.new:
                box = min(lit, key=lambda box: self.corners[box][1])
                x, y = self.corners[box]
                scene.focus[index] = (x + self.widths[box] / 2, y + _HEIGHT / 2)
            elif index:
                scene.focus[index] = scene.focus.get(index - 1, (scene.sidebar, 0))

    def _draw_links(self, scene: Scene) -> None:
        flowing = defaultdict(set)
        for index, step in enumerate(self.sequence.steps):
            flowing[step.link].add(index)
        for index, route in self.routes.items():
            link = self.diagram.links[index]
            first = self.sequence.appears[link.target]
            steps = set(range(first, len(self.sequence.steps))) - flowing[index]
            color = colors.WARNING if link.cut else colors.MUTED
            scene.arrow(
                route, color=color, thickness=1.7, dashed=link.cut, smooth=True, steps=steps
            )
            if link.cut:
                (x0, y0), (x1, y1) = route[-2:]
                x, y = (x0 + x1) / 2, (y0 + y1) / 2 - 3
                _draw_cross(scene, (x, y), since(first))

    def _draw_box(self, scene: Scene, box: Box) -> None:
        (x, y), width, first = self.corners[box], self.widths[box], self.sequence.appears[box]
        tensor, color, steps = self.diagram.tensor(box), device_color(box.device), since(first)
        radius = 5 if box.op else 13
        tracked = bool(tensor and tensor.requires_grad)
        scene.box(
            x,
            y,
            width,
            _HEIGHT,
            edge=colors.FAINT,
            thickness=1,
            radius=radius,
            dashed=True,
            steps=range(first),
        )
        if box.call:  # A second card behind says that there is more inside.
            scene.box(
                x + 3,
                y + 3,
                width,
                _HEIGHT,
                fill=colors.BACKGROUND,
                edge=color,
                thickness=1,
                radius=radius,
                steps=steps,
            )
        scene.box(
            x,
            y,
            width,
            _HEIGHT,
            fill=tint(color, 0.2) if tracked else colors.BACKGROUND,
            edge=color,
            thickness=2 if tracked else 1,
            radius=radius,
            steps=steps,
        )
        if failures := [i for i, step in enumerate(self.sequence.steps) if step.failed is box]:
            fill, failed = tint(colors.ERROR), since(failures[0])
            scene.box(
                x,
                y,
                width,
                _HEIGHT,
                fill=fill,
                edge=colors.ERROR,
                thickness=3,
                radius=radius,
                steps=failed,
            )

        name, op, aside, content = self.texts[box]
        left, right, upper, lower = x + _PAD, x + width - _PAD + 0.01, y + 12, y + 31
        if tensor and box in self.sequence.dtype_changes:
            self._draw_dtype_mark(scene, box, tensor.dtype)
        end = (
            right
            - 10 * bool(aside)
            - scene.text(
                right,
                upper,
                aside,
                size=13,
                color=colors.MUTED,
                align="right",
                width=0.55 * _WIDEST,
                steps=steps,
            )
        )
        if box.call:
            left += _OPENER
            _draw_opener(scene, (left - _OPENER + 7, upper), steps)
        op = f" = {op}" if name and op else op
        room = max((end - left) / 2, end - left - measure(op, 15))
        middle = left + draw_name(scene, left, upper, name, room, size=15, bold=True, steps=steps)
        draw_name(scene, middle, upper, op, end - middle, size=15, steps=steps)

        left = x + _PAD
        if box in self.sequence.saved:
            _draw_flag(scene, (x - 6, y + _HEIGHT / 2), self.sequence.saved[box])
        taken = [
            scene.text(
                right,
                lower,
                note,
                color=_ink_of(note),
                bold=True,
                align="right",
                width=max(0.6 * _WIDEST, right - left - 10 - measure(content)),
                steps=when,
            )
            for note, when in self.notes[box].items()
        ]
        room = right - left - max(taken, default=0) - 10
        ink = colors.ERROR if box.error or (tensor and not_finite(tensor) == "NaN") else colors.INK
        scene.text(left, lower, content, color=ink, width=room, steps=steps)

    def _draw_dtype_mark(self, scene: Scene, box: Box, dtype: str) -> None:
        """A frame behind the dtype, which is in the aside if the box shows values."""
        (x, y), width, (_, _, aside, content) = self.corners[box], self.widths[box], self.texts[box]
        if dtype in aside:
            start = width - _PAD - measure(aside[aside.index(dtype) :], 13)
            length, middle = measure(dtype, 13), y + 12
        else:
            start = _PAD + measure(content.partition(dtype)[0])
            length, middle = measure(dtype), y + 31
        hover = f"The dtype changes here, from {listed(self.sequence.dtype_changes[box])}."
        if 0 < start < width - length:  # else a long shape has pushed it out
            steps = since(self.sequence.appears[box])
            _draw_dtype_frame(scene, (x + start - 3, middle), length + 6, steps, hover)

    def _draw_non_finite_tags(self, scene: Scene) -> None:
        """A tag on the lower edge of each box in which NaN or infinity begins."""
        alarms = self.alarms
        for order, (first, box, text) in enumerate(alarms):
            later = [index for index, other, _ in alarms[order + 1 :] if other is box]
            steps: Sequence[int] = range(first, later[0] if later else len(self.sequence.steps))
            (x, y), width = self.corners[box], self.widths[box]
            color = colors.ERROR if "NaN" in text else colors.WARNING
            scene.box(x, y, width, _HEIGHT, edge=color, thickness=3.5, radius=5, steps=steps)
            tag = min(measure(text, 12, bold=True) + 8, width)
            steps = [index for index in steps if not self._has_number_at(index, y + _HEIGHT)]
            scene.box(x, y + _HEIGHT, tag, 15, fill=color, radius=3, steps=steps)
            style: dict[str, Any] = {"color": colors.BACKGROUND, "steps": steps}
            draw_name(scene, x + 4, y + _HEIGHT + 7, text, tag - 7, size=12, bold=True, **style)

    def _has_number_at(self, index: int, y: float) -> bool:
        """Whether an arriving gradient takes the room under the boxes that end at `y`."""
        step = self.sequence.steps[index]
        route = self.routes.get(step.link) if step.link and step.arriving else None
        return route is not None and abs(route[0][1] - y) < 15

    def _draw_gradients(self, scene: Scene) -> None:
        """The gradient that is on its way at each step: an arrow back, and its number."""
        for index, step in enumerate(self.sequence.steps):
            if step.link is None or step.link not in self.routes:
                continue
            route = self.routes[step.link]
            scene.arrow(route[::-1], color=colors.GRADIENT, thickness=3.5, smooth=True, steps=index)
            if step.arriving:
                (x, y), (onward, below) = route[:2]
                width = min(measure(step.arriving, bold=True) + 16, 220)
                sides = [x + 12, x - 12 - width][:: -1 if onward > x + 1 else 1]
                fits = (side for side in sides if scene.sidebar <= side <= scene.width - width)
                scene.badge(
                    next(fits, scene.sidebar),
                    (y + below) / 2,
                    step.arriving,
                    colors.GRADIENT,
                    width=width + 0.01,
                    steps=index,
                )

    def _draw_key(self, scene: Scene, top: float) -> float:
        """Explain the signs that this picture uses. Returns the y of the bottom."""
        x, y = 18.0, top + 10

        def entry(text: str) -> Point:
            nonlocal x, y
            width = 22 + measure(text, 13)
            if x + width > scene.sidebar - 8 and x > 18:
                x, y = 18, y + 20
            scene.text(x + 22, y, text, size=13, color=colors.MUTED, width=scene.sidebar - 48)
            x += width + 14
            return x - width - 14, y

        for device in self.devices:
            color = device_color(device)
            here = [self.diagram.tensor(box) for box in self.boxes if box.device == device]
            for tracked in sorted({bool(t and t.requires_grad) for t in here}, reverse=True):
                left, middle = entry(f"{device}, {'requires' if tracked else 'no'} grad")
                fill = tint(color, 0.2) if tracked else colors.BACKGROUND
                scene.box(
                    left, middle - 6, 16, 12, fill=fill, edge=color, thickness=1 + tracked, radius=3
                )
        if any(box.call for box in self.boxes):
            left, middle = entry("has more inside")
            _draw_opener(scene, (left + 8, middle), since(0))
        if self.sequence.saved:
            left, middle = entry("saved for backward")
            _draw_flag(scene, (left + 3, middle), None)
        if self.sequence.dtype_changes:
            _draw_dtype_frame(scene, entry("dtype changes"), 16, since(0), None)
        if any(link.cut for link in self.diagram.links):
            left, middle = entry("no gradient passes")
            _draw_cross(scene, (left + 8, middle), since(0))
        return y + 10


def _draw_lane_names(scene: Scene, lanes: list[_Lane]) -> None:
    """They are pinned, on a band that hides what scrolls under it."""
    drawn = len(scene.marks)
    scene.box(scene.sidebar, 0, scene.width - scene.sidebar, 20, fill=colors.BACKGROUND)
    for lane in lanes:
        scene.box(lane.x, 8, lane.width, 20, fill=lane.fill, radius=8)
        scene.box(lane.x, 18, lane.width, 18, fill=lane.fill)
        x, room = lane.x + 6, (lane.width - 6) / len(lane.devices) - 6
        for device in lane.devices:
            x += scene.badge(x, 23, device, device_color(device), width=room) + 6
    scene.pinned = len(scene.marks) - drawn


def _ink_of(note: str) -> str:
    if note.startswith("✂"):
        return colors.WARNING
    return colors.ERROR if re.search(r"\b(NaN|nan|inf)\b", note) else colors.GRADIENT


def _draw_opener(scene: Scene, at: Point, steps: range) -> None:
    x, y = at
    scene.box(
        x - 7, y - 7, 14, 14, fill=colors.BACKGROUND, edge=colors.MUTED, thickness=1, steps=steps
    )
    plus: list[Segment] = [("M", ((x - 4, y),)), ("L", ((x + 4, y),))]
    plus += [("M", ((x, y - 4),)), ("L", ((x, y + 4),))]
    scene.shape(plus, edge=colors.INK, steps=steps)


def _draw_dtype_frame(
    scene: Scene, at: Point, width: float, steps: range, hover: str | None
) -> None:
    (x, y), edge = at, colors.SERIES[3]
    fill = tint(edge, 0.25)
    scene.box(
        x, y - 8, width, 16, fill=fill, edge=edge, thickness=1.5, radius=4, steps=steps, hover=hover
    )


def _upper_width(text: wording.BoxText) -> float:
    name, op, aside, _ = text
    title = measure(name, 15, bold=True) + measure(f" = {op}" if name and op else op, 15)
    return title + (12 + measure(aside, 13) if aside else 0)


def _draw_flag(scene: Scene, at: Point, steps: set[int] | None) -> None:
    x, y = at
    outline = [(x, y - 7), (x + 10, y - 7), (x + 10, y + 7), (x + 5, y + 3), (x, y + 7)]
    hover = "Saved for backward: the graph keeps this memory alive."
    scene.polygon(outline, fill=colors.WARNING, steps=steps, hover=hover)


def _draw_cross(scene: Scene, at: Point, steps: range) -> None:
    x, y = at
    for slope in (5, -5):
        ends = [(x - 5, y - slope), (x + 5, y + slope)]
        scene.line(ends, color=colors.WARNING, thickness=2.5, steps=steps)
