"""The checks of lesson 4, why does the order of backward matter? And the graph that it walks."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from edutensor.course.checking import exercise, require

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
    require(h_grad not in (2, 5), "That is only one of the two ways in which h reaches y.")
    require(
        h_grad == 2 + 5,
        "`h_grad`: slopes multiply along one path, but these two paths lie side by side. If h "
        "grows by 1, how much does y?",
    )
    require(x_grad == h_grad * 3, "`x_grad`: take h's whole gradient back through `x * 3`.")
    return "Gradients add where paths meet, and multiply along them: (2 + 5) × 3."


@exercise
def naive_result(x_grad: float) -> str:
    """What the naive recursion makes of the diamond."""
    require(
        x_grad != (2 + 5) * 3,
        "That is the true gradient, but is it what this code computes? It reaches h twice, and "
        "each time goes on to x with all that `h.grad` holds by then.",
    )
    require(
        x_grad == 2 * 3 + (2 + 5) * 3,
        "It goes through `h * 2` first, so h.grad is 2 on the first visit. What does x get then? "
        "What is h.grad on the second visit, and what does x get on top?",
    )
    return "x gets 2 × 3 on the first visit, and then 7 × 3, which includes that 2 again."


@exercise
def order(backward_order: Callable[[Scalar], Iterable[Scalar]]) -> str:
    """Every node behind a root, once, each before its inputs."""
    for code, (_, root), _ in _small_graphs():
        found = backward_order(root)
        require(isinstance(found, Iterable), "Return the list of nodes.")
        nodes = list(found)
        require(
            set(nodes) == {root, *count_uses(root)},
            f"For {code}, the list must hold the root and all behind it, the leaves too.",
        )
        require(
            len(nodes) == len(set(nodes)),
            f"For {code}, a node is listed more than once. Remember which you have seen.",
        )
        require(nodes[-1] is not root, "That is the wrong way round: backward starts at the root.")
        place = {node: number for number, node in enumerate(nodes)}
        require(
            all(place[node] < place[source] for node in nodes for source, _ in node.inputs),
            f"For {code}, a node comes before one that uses it. The order in which you found the "
            "nodes will not do. In what order were they made?",
        )
    _on_large_graphs(lambda root: list(backward_order(root)))
    return "Youngest first: whatever uses a node was made after it, and so runs before it."


@exercise
def walk(backward: Callable[[Scalar], object]) -> str:
    """A backward walk that is right on any graph, and visits each node only a few times."""
    for code, (x, root), truth in _small_graphs():
        backward(root)
        facts = f"For {code} at x = 2, x.grad should be {truth}, but it is {x.grad}."
        require(root.grad == 1, f"{facts} The chain has to start somewhere: the root's grad is 1.")
        require(
            x.grad <= truth,
            f"{facts} A share was counted twice: some node passed its gradient on more than once.",
        )
        is_chain = max(count_uses(root).values()) == 1
        require(
            not (is_chain and 0 < x.grad < truth),
            f"{facts} A factor is missing. An input's share is its slope times the node's grad.",
        )
        require(
            x.grad == truth,
            f"{facts} That is too little, so a share was lost. Either it was overwritten, or its "
            "node never ran, or that node ran before all its gradients had arrived.",
        )
    _on_large_graphs(backward)
    return "It handles diamonds, skip connections and long chains, and runs each node once."


def _small_graphs() -> Iterator[tuple[str, tuple[Scalar, Scalar], float]]:
    """Graphs from easy to hard: the code, its leaf and root, and the leaf's gradient."""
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
        yield f"`h = x * 3; y = {code}`", (x, build(x * 3)), truth


class _Rationed(list[tuple[Scalar, float]]):
    """A node's inputs, which object to being read over and over. Work is counted, not timed."""

    reads = 0

    def __iter__(self) -> Iterator[tuple[Scalar, float]]:
        self.reads += 1
        require(
            self.reads <= 100,
            "On a stack of diamonds this follows every path, which doubles the work with each "
            "one. Explore a node only the first time that you meet it.",
        )
        return super().__iter__()


def _on_large_graphs(run: Callable[[Scalar], object]) -> None:
    stacked, chain = Scalar(1), Scalar(1)
    for _ in range(12):
        stacked = stacked + stacked
        stacked.inputs = _Rationed(stacked.inputs)
    for _ in range(5000):
        chain = chain * 1
    run(stacked)
    try:
        run(chain)
    except RecursionError:
        raise AssertionError(
            "Right on small graphs, but a chain of 5,000 ops is too deep for recursion. Use a "
            "loop, with a list of the nodes that are still to be explored."
        ) from None
