"""The checks of lesson 4, on the order of backward, and the scalar graph that the lesson uses."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from edutensor.course.checking import building_on, exercise, require
from edutensor.course.comparing import expect, predicted, returned, same
from edutensor.course.watched_graph import Graph

__all__ = ["Scalar", "count_uses", "diamond", "naive_result", "order", "walk"]


class Scalar:
    """A number that remembers what it was computed from."""

    serials = itertools.count()

    def __init__(self, value: float, inputs: Iterable[tuple[Scalar, float]] = ()) -> None:
        self.value = value
        self.inputs = list(inputs)  # pairs of an input and the slope with respect to it
        self.grad = 0.0
        self.serial = next(Scalar.serials)

    def __add__(self, other: Scalar) -> Scalar:
        return Scalar(self.value + other.value, [(self, 1), (other, 1)])

    def __mul__(self, other: Scalar | float) -> Scalar:
        if isinstance(other, Scalar):
            return Scalar(self.value * other.value, [(self, other.value), (other, self.value)])
        return Scalar(self.value * other, [(self, other)])

    def __repr__(self) -> str:
        return f"Scalar({self.value}, grad={self.grad}, serial={self.serial})"


def count_uses(root: Scalar) -> Counter[Scalar]:
    """How many times each node behind `root` is an input: the gradients that it will get."""
    uses, stack = Counter[Scalar](), [root]
    while stack:
        for source, _ in stack.pop().inputs:
            uses[source] += 1
            if uses[source] == 1:
                stack.append(source)
    return uses


@exercise
def diamond(h_grad: float, x_grad: float) -> str:
    """The gradients in `h = x * 3; y = h * 2 + h * 5`."""
    one_way = "that is only one of the two paths from h to y."
    predicted(
        "h_grad",
        h_grad,
        2 + 5,
        (2, one_way),
        (5, one_way),
        (10, "derivatives multiply along one path, but these two paths lie side by side."),
        how="If h grows by 1, one term of y grows by 2 and the other by 5.",
    )
    predicted(
        "x_grad",
        x_grad,
        (2 + 5) * 3,
        (7, "that is h's gradient. Take it back through `x * 3`."),
        (14, "the derivative of `x * 3` is the other factor, and not x."),
        how="It is h's whole gradient, times the derivative of `x * 3`.",
    )
    return "Gradients add where paths meet, and multiply along them: (2 + 5) × 3."


@exercise
def naive_result(x_grad: float) -> str:
    """The gradient that the naive recursion computes for the diamond."""
    predicted(
        "naive_x_grad",
        x_grad,
        2 * 3 + (2 + 5) * 3,
        (
            (2 + 5) * 3,
            "that is the true gradient, but is it what this code computes? It reaches h twice, "
            "and each time goes on to x with the whole of `h.grad` so far.",
        ),
        (5 * 3 + (2 + 5) * 3, "that starts with `h * 5`, but the code takes `h * 2` first."),
        how="h.grad is 2 on the first visit and 7 on the second, and x gets 3 times each.",
    )
    return "x gets 2 × 3 on the first visit, and then 7 × 3, which includes that 2 again."


@exercise
def order(backward_order: Callable[[Scalar], Iterable[Scalar]]) -> str:
    """Every node behind a root, once, each before its inputs."""
    for graph in _graphs():
        with graph.running():
            found = backward_order(graph.root)
            nodes = list(returned("backward_order", found, Iterable, "a list of nodes"))  # type: ignore[type-abstract]
        for node in nodes:
            require(isinstance(node, Scalar), f"List the nodes themselves, and not {node!r:.60}.")
        place, case = {node: number for number, node in enumerate(nodes)}, graph.case
        if left_out := [node for node in graph.nodes if node not in place]:
            raise AssertionError(
                f"{case}, the list should hold {len(graph.nodes)} nodes, with the root and the "
                f"leaves, but it lacks {len(left_out)}, such as {left_out[0]}."
            )
        require(len(place) == len(graph.nodes), f"{case}, the list holds nodes of another graph.")
        repeated = "a node is listed more than once. Remember which you have seen."
        require(len(nodes) == len(place), f"{case}, {repeated}")
        edges = [(node, source) for node in nodes for source, _ in node.inputs]
        if early := [(node, source) for node, source in edges if place[source] < place[node]]:
            require(early != edges, "That is the wrong way round: backward starts at the root.")
            follow_a_user = {source for node, source in edges if place[node] < place[source]}
            hint = (
                "The nodes are in the order in which you found them. A node must come after all "
                "of its users, and not just one. "
                if len(follow_a_user) == len(nodes) - 1
                else ""
            )
            raise AssertionError(
                f"{case}, {early[0][0]} should come before its input {early[0][1]}, but it comes "
                f"after. {hint}In what order were they made?"
            )
    return "That is a reverse topological order: whatever uses a node runs before it."


@exercise
def walk(backward: Callable[[Scalar], object]) -> str:
    """A backward walk that is right on any graph, and visits each node only a few times."""
    for graph in _graphs():
        with building_on(backward, "backward_order", order, "4.3"):
            with graph.running():
                backward(graph.root)
            for name, (leaf, truth) in graph.leaves.items():
                if not same(leaf.grad, truth):
                    expect(f"{graph.case}, {name}.grad", leaf.grad, truth, hint=_diagnosis(graph))
    return "It handles diamonds, skip connections and long chains, and runs each node once."


def _diagnosis(graph: Graph) -> str:
    """What a walk was seen to do wrong, if anything."""
    if graph.root.grad != 1:
        return "The root's grad must start at 1."
    if any(len(edge.passed) > 1 for edge in graph.edges):
        return "A contribution was counted twice: some node passed its gradient on more than once."
    if any(edge.passed not in ([], [edge.node.grad]) for edge in graph.edges):
        return "A node passed its gradient on before all of its contributions had arrived."
    for node in graph.nodes[1:]:
        edges = [edge for edge in graph.edges if edge.source is node]
        contributions = [float(edge) * edge.node.grad for edge in edges]
        if node.grad == sum(contributions):
            continue
        if node.grad == 0:
            return f"{edges[0].node} never passed its gradient on."
        if node.grad in contributions and all(edge.passed for edge in edges):
            return "A node with two users kept only one contribution: the other was overwritten."
        if node.grad in (sum(map(float, edges)), sum(edge.node.grad for edge in edges)):
            return (
                "A factor is missing. An input's contribution is its slope times the node's grad."
            )
        break
    return ""


def _graphs() -> Iterator[Graph]:
    """From easy to hard."""
    shapes: list[tuple[str, Callable[[Scalar], Scalar], float]] = [
        ("h * 2", lambda h: h * 2, 6),
        ("h * 2 + h * 5", lambda h: h * 2 + h * 5, 21),
        ("h * h", lambda h: h * h, 36),
        ("h * 2 * 5 + h", lambda h: h * 2 * 5 + h, 33),
        ("h + h * 2 * 5", lambda h: h + h * 2 * 5, 33),
        ("h + h * 0.5 + h * 2 * 5", lambda h: h + h * 0.5 + h * 2 * 5, 34.5),
        ("h * 2 * 5 * 0.5 + h + h", lambda h: h * 2 * 5 * 0.5 + h + h, 21),
    ]
    for code, build, truth in shapes:
        x = Scalar(2)
        yield Graph(f"For `h = x * 3; y = {code}` at x = 2", build(x * 3), x=(x, truth))

    x, w = Scalar(2), Scalar(-3)
    yield Graph("For `y = (x * w + x) * w` at x = 2, w = -3", (x * w + x) * w, x=(x, 6), w=(w, -10))

    x = y = Scalar(1)
    for _ in range(12):
        y = y + y
    yield Graph("For a stack of 12 diamonds", y, x=(x, 2**12))

    x = y = Scalar(1)
    for _ in range(5000):
        y = y * 1
    yield Graph("For a chain of 5,000 ops", y, x=(x, 1))
