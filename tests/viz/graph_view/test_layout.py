import random
from itertools import combinations, pairwise

import pytest

from edutensor.viz.graph_view.layout import NodeSize, lay_out

HEIGHT = 40


def random_graph(seed):
    chance = random.Random(seed)
    count, lanes = chance.randint(3, 40), chance.randint(1, 3)
    nodes = [NodeSize(chance.randint(90, 260), index % lanes) for index in range(count)]
    edges = [
        (chance.randrange(max(0, target - 8), target), target)
        for target in range(1, count)
        for _ in range(chance.choice([0, 1, 2, 2]))
    ]
    return nodes, edges


def crossings(layout):
    pieces = [piece for route in layout.routes for piece in pairwise(route)]
    return sum(
        a0[1] == b0[1] and (a0[0] - b0[0]) * (a1[0] - b1[0]) < 0
        for (a0, a1), (b0, b1) in combinations(pieces, 2)
    )


@pytest.mark.parametrize("seed", range(20))
def test_boxes_keep_to_their_lanes_and_edges_keep_clear_of_boxes(seed):
    nodes, edges = random_graph(seed)
    layout = lay_out(nodes, edges, HEIGHT, 640)
    boxes = [
        (x, y, x + n.width, y + HEIGHT) for (x, y), n in zip(layout.corners, nodes, strict=True)
    ]

    def meet(a, b):
        return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]

    assert not any(meet(a, b) for a, b in combinations(boxes, 2))
    for box, node in zip(boxes, nodes, strict=True):
        left, right = layout.lanes[node.lane]
        assert left < box[0] < box[2] < right
    for (source, target), route in zip(edges, layout.routes, strict=True):
        assert boxes[source][0] < route[0][0] < boxes[source][2]
        assert boxes[target][0] < route[-1][0] < boxes[target][2]
        assert (route[0][1], route[-1][1]) == (boxes[source][3], boxes[target][1])
        for (x0, y0), (x1, y1) in pairwise(route):
            assert y0 < y1
            assert not any(meet((min(x0, x1), y0, max(x0, x1), y1), box) for box in boxes)


def test_a_tangle_that_can_be_undone_is():
    layout = lay_out(
        [NodeSize(100, 0)] * 7, [(0, 5), (1, 4), (2, 3), (3, 6), (4, 6), (5, 6)], HEIGHT, 640
    )
    assert crossings(layout) == 0


def test_an_input_sits_just_above_its_first_use():
    layout = lay_out([NodeSize(100, 0)] * 5, [(1, 2), (2, 3), (3, 4), (0, 4)], HEIGHT, 640)
    assert layout.corners[0][1] == layout.corners[3][1]


def test_many_inputs_go_to_further_layers_and_not_off_the_side():
    layout = lay_out([NodeSize(150, 0)] * 13, [(source, 12) for source in range(12)], HEIGHT, 640)
    assert layout.lanes[-1][1] <= 700


def test_two_edges_between_the_same_boxes_lie_apart():
    first, second = lay_out([NodeSize(100, 0)] * 2, [(0, 1), (0, 1)], HEIGHT, 640).routes
    assert abs(first[-1][0] - second[-1][0]) >= 14
