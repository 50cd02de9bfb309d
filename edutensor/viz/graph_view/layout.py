"""Places a graph in layers from top to bottom, with one lane for each device.

This is Sugiyama's method. Give each node a layer; let an edge that skips layers hold a place in
each of them, so that it never runs through a box; order the layers so that few edges cross; then
slide everything toward its neighbours. It knows nothing of tensors.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from edutensor.viz.scene import Point

SPACE = 14
"""Between neighbours in a layer, and between a box and the side of its lane."""
GAP = 24
"""The least room between two layers."""
PHONE = 428
"""The width of a graph that is still legible when it is shrunk to fit a phone."""


class NodeSize(NamedTuple):
    width: float
    lane: int
    band: int = 0
    """The nodes of a band all lie below those of the band before it."""


class GraphLayout(NamedTuple):
    corners: list[Point]
    """The top left corner of each node."""
    routes: list[list[Point]]
    """For each edge, the points that it passes, from its source's bottom to its target's top."""
    lanes: list[tuple[float, float]]
    """The left and right side of each lane."""
    height: float


@dataclass(eq=False)
class _Vertex:
    """A place in a layer: a node, or a dummy vertex of width 0 for an edge that passes through."""

    width: float
    lane: int
    layer: int
    x: float = 0  # of its middle
    above: list[_Vertex] = field(default_factory=list)
    below: list[_Vertex] = field(default_factory=list)


def lay_out(
    nodes: Sequence[NodeSize], edges: Sequence[tuple[int, int]], height: float, width: float
) -> GraphLayout:
    """Lay out nodes of one height. Each edge leads from an earlier node to a later one.

    The lanes go beyond `width` only when they must.
    """
    return _lay_out(tuple(nodes), tuple(edges), height, width)


@lru_cache(maxsize=64)  # repeated blocks share one layout
def _lay_out(
    nodes: Sequence[NodeSize], edges: Sequence[tuple[int, int]], height: float, width: float
) -> GraphLayout:
    layers: list[int] = []
    for _, band in groupby(nodes, key=lambda node: node.band):
        members, first, top = list(band), len(layers), max(layers, default=-1) + 1
        inner = [
            (a - first, b - first) for a, b in edges if a >= first and b < first + len(members)
        ]
        layers += [top + layer for layer in _layers(members, inner, width)]
    boxes = [
        _Vertex(node.width, node.lane, layer) for node, layer in zip(nodes, layers, strict=True)
    ]
    rows: list[list[_Vertex]] = [[] for _ in range(max(layers) + 1)]
    for box in boxes:
        rows[box.layer].append(box)

    # The edges that leave one node share a trunk, from which each branches off at its own layer.
    trunks = [[box] for box in boxes]
    chains = []
    for source, target in edges:
        trunk = trunks[source]
        while trunk[-1].layer < layers[target] - 1:
            trunk.append(_Vertex(0, nodes[source].lane, trunk[-1].layer + 1))
            rows[trunk[-1].layer].append(trunk[-1])
            _join(*trunk[-2:])
        chains.append([*trunk[: layers[target] - layers[source]], boxes[target]])
        _join(*chains[-1][-2:])

    rows = _reduce_crossings(rows)
    lanes = _lanes(rows, width)
    _assign_coordinates(rows, lanes)
    starts, ends = _ports(chains)

    # An edge that goes far sideways needs more height, or it would lie flat along the boxes.
    reach = [0.0] * len(rows)
    for chain, start, end in zip(chains, starts, ends, strict=True):
        xs = [start, *(vertex.x for vertex in chain[1:-1]), end]
        for vertex, (x0, x1) in zip(chain, pairwise(xs), strict=False):
            reach[vertex.layer] = max(reach[vertex.layer], abs(x1 - x0))
    tops = [0.0]
    for sideways in reach[:-1]:
        tops.append(tops[-1] + height + round(GAP + min(18, sideways / 14)))

    routes = []
    for chain, start, end in zip(chains, starts, ends, strict=True):
        passes = [
            (vertex.x, tops[vertex.layer] + dy) for vertex in chain[1:-1] for dy in (0, height)
        ]
        routes.append(
            [(start, tops[chain[0].layer] + height), *passes, (end, tops[chain[-1].layer])]
        )
    corners = [(box.x - box.width / 2, tops[box.layer]) for box in boxes]
    return GraphLayout(corners, routes, lanes, tops[-1] + height)


def _join(upper: _Vertex, lower: _Vertex) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _layers(nodes: Sequence[NodeSize], edges: Sequence[tuple[int, int]], width: float) -> list[int]:
    """Put each node just above its first use, or higher if that layer is full."""
    inputs: list[list[int]] = [[] for _ in nodes]
    uses: list[list[int]] = [[] for _ in nodes]
    for source, target in edges:
        inputs[target].append(source)
        uses[source].append(target)
    layers: list[int] = []
    for sources in inputs:
        layers.append(max((layers[source] + 1 for source in sources), default=0))

    # Every lane has room for its widest node, and the busier ones get more of what is left.
    widest: dict[int, float] = defaultdict(float)
    for node in nodes:
        widest[node.lane] = max(widest[node.lane], node.width + SPACE)
    spare = max(0, width - sum(widest.values()) - SPACE * len(widest))
    counts = Counter((node.lane, layer) for node, layer in zip(nodes, layers, strict=True))
    demand = {lane: sum(n - 1 for (at, _), n in counts.items() if at == lane) for lane in widest}
    room = {
        lane: widest[lane] + spare * demand[lane] / (sum(demand.values()) or 1) for lane in widest
    }

    used: dict[tuple[int, int], float] = defaultdict(float)

    def settle(index: int, layer: int, direction: int) -> None:
        size, lane, _ = nodes[index]
        while used[lane, layer] + size + SPACE > room[lane] + 1e-6:
            layer += direction
        used[lane, layer] += size + SPACE
        layers[index] = layer

    for index in reversed(range(len(nodes))):
        settle(index, min((layers[use] - 1 for use in uses[index]), default=layers[index]), -1)
    for index, (size, lane, _) in enumerate(nodes):
        if inputs[index] and not uses[index]:  # A result that nothing uses stays near its inputs.
            used[lane, layers[index]] -= size + SPACE
            settle(index, max(layers[source] for source in inputs[index]) + 1, +1)
    ranks = {layer: rank for rank, layer in enumerate(sorted(set(layers)))}
    return [ranks[layer] for layer in layers]


def _reduce_crossings(rows: list[list[_Vertex]]) -> list[list[_Vertex]]:
    """The barycenter heuristic: sort each layer by the mean place of its neighbours, in turn
    upward and downward, and keep the best try."""

    def arrange(row: list[_Vertex], ideals: list[float]) -> None:
        ideal = dict(zip(row, ideals, strict=True))
        row.sort(key=lambda vertex: (vertex.lane, ideal[vertex]))
        counts = Counter(vertex.lane for vertex in row)
        seen: Counter[int] = Counter()
        for vertex in row:
            vertex.x = vertex.lane + (seen[vertex.lane] + 0.5) / counts[vertex.lane]
            seen[vertex.lane] += 1

    def crossings() -> int:
        """From left to right, an edge crosses each earlier one that ends further right."""
        count = 0
        for row in rows:
            ends: list[float] = []
            for _, end in sorted((vertex.x, lower.x) for vertex in row for lower in vertex.below):
                place = bisect_right(ends, end)
                count += len(ends) - place
                ends.insert(place, end)
        return count

    for row in rows:
        arrange(row, [0] * len(row))
    fewest, best = crossings(), [row.copy() for row in rows]
    for upward in [True, False] * 4:
        if not fewest:
            break
        for row in reversed(rows) if upward else rows:
            sides = [(vertex.below if upward else vertex.above) or [vertex] for vertex in row]
            arrange(row, [fmean(other.x for other in side) for side in sides])
        if (count := crossings()) < fewest:
            fewest, best = count, [row.copy() for row in rows]
    return best


def _lanes(rows: list[list[_Vertex]], width: float) -> list[tuple[float, float]]:
    needs = [
        SPACE
        + max(sum(vertex.width + SPACE for vertex in row if vertex.lane == lane) for row in rows)
        for lane in range(1 + max(vertex.lane for row in rows for vertex in row))
    ]
    stretch = max(1, min(width, PHONE, sum(needs) + 120) / sum(needs))  # a margin, if there is room
    return list(pairwise(stretch * sum(needs[:lane]) for lane in range(len(needs) + 1)))


def _assign_coordinates(rows: list[list[_Vertex]], lanes: list[tuple[float, float]]) -> None:
    """Move each vertex toward its neighbours, keeping the order. Long edges pull the hardest, as a
    straight line is the easiest to follow."""
    groups = [
        (group, left + SPACE, right - SPACE)
        for row in rows
        for lane, (left, right) in enumerate(lanes)
        if (group := [vertex for vertex in row if vertex.lane == lane])
    ]

    def ideal(vertex: _Vertex) -> float:
        others = [other for other in vertex.above + vertex.below if other.lane == vertex.lane] or [
            vertex
        ]
        pulls = [8 if not (vertex.width or other.width) else 1 for other in others]
        return fmean([other.x for other in others], pulls)

    for sweep in range(24 if sum(map(len, rows)) < 1000 else 4):
        for group, left, right in reversed(groups) if sweep % 2 else groups:
            ideals = [ideal(vertex) if sweep else (left + right) / 2 for vertex in group]
            widths = [vertex.width for vertex in group]
            for vertex, x in zip(group, _spread(ideals, widths, left, right), strict=True):
                vertex.x = x

    for lane, (left, right) in enumerate(lanes):
        vertices = [vertex for row in rows for vertex in row if vertex.lane == lane]
        sides = [vertex.x + side * vertex.width for vertex in vertices for side in (-0.5, 0.5)]
        shift = (left + right - min(sides) - max(sides)) / 2  # to the middle of the lane
        for vertex in vertices:
            vertex.x += shift
    _straighten(groups)


def _straighten(groups: list[tuple[list[_Vertex], float, float]]) -> None:
    """Take the bends out of each trunk for which one x is free in all of its layers."""
    free: dict[_Vertex, tuple[list[_Vertex], float, float]] = {
        vertex: entry for entry in groups for vertex in entry[0]
    }
    for first in [vertex for vertex in free if not vertex.width and vertex.above[0].width]:
        trunk = [first]
        while onward := [vertex for vertex in trunk[-1].below if not vertex.width]:
            trunk += onward
        lows, highs = [], []
        for vertex in trunk:
            group, left, right = free[vertex]
            at = group.index(vertex)
            lows += [left, *(other.x + other.width / 2 + SPACE for other in group[:at][-1:])]
            highs += [right, *(other.x - other.width / 2 - SPACE for other in group[at + 1 :][:1])]
        if max(lows) <= min(highs) + 1e-6:
            x = min(max(fmean(vertex.x for vertex in trunk), *lows), *highs)
            for vertex in trunk:
                vertex.x = x


def _spread(
    ideals: list[float], widths: list[float], left: float, right: float, space: float = SPACE
) -> list[float]:
    """The middles nearest to the ideal ones that keep things in order, apart and in bounds.

    With the room that those before it need taken off each ideal, this is isotonic regression:
    neighbours that are out of order join, and move as one block to their mean.
    """
    offsets, total = [], 0.0
    for width in widths:
        offsets.append(total + width / 2)
        total += width + space
    blocks: list[tuple[float, int]] = []  # each with its mean and its size
    for ideal, offset in zip(ideals, offsets, strict=True):
        mean, size = ideal - offset, 1
        while blocks and blocks[-1][0] > mean:
            other, more = blocks.pop()
            mean, size = (mean * size + other * more) / (size + more), size + more
        blocks.append((mean, size))
    starts = [min(max(x, left), right - total + space) for x, size in blocks for _ in range(size)]
    return [start + offset for start, offset in zip(starts, offsets, strict=True)]


def _ports(chains: list[list[_Vertex]]) -> tuple[list[float], list[float]]:
    """The x at which each edge leaves its source, and at which it meets its target."""

    def nearest(box: _Vertex, x: float) -> float:
        reach = max(0, box.width / 2 - 1.5 * SPACE)
        return min(max(x, box.x - reach), box.x + reach)

    # An edge between two boxes aims halfway, so it drops straight down wherever they overlap.
    starts = []
    for source, lower, *_ in chains:
        aim = nearest(lower, (source.x + lower.x) / 2)
        starts.append(nearest(source, aim))

    arriving = defaultdict(list)
    for index, (*_, upper, target) in enumerate(chains):
        arriving[target].append((starts[index] if upper.width else upper.x, index))
    ends = [0.0] * len(chains)
    for target, edges in arriving.items():
        edges.sort()
        left, right = nearest(target, -1e9), nearest(target, 1e9)
        space = min(2 * SPACE, (right - left) / len(edges))
        ideals = [nearest(target, x) for x, _ in edges]
        spread = _spread(ideals, [0] * len(edges), left, right, space)
        for (x, index), end in zip(edges, spread, strict=True):
            ends[index] = end
            if len(chains[index]) == 2 and abs(end - x) <= 2 * SPACE:
                starts[index] = nearest(chains[index][0], end)
    return starts, ends
