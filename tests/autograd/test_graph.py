"""`grad_fn` and its `next_functions` show the graph as PyTorch does."""

import pytest

import edutensor as et

PRELUDE = """
class Pair(torch.autograd.Function):
    forward = staticmethod(lambda ctx, n, a, b: (a * 2, n, a * 3))
    backward = staticmethod(lambda ctx, g, _, h: (None, g * 2 + h * 3, None))

x, y = (torch.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
c = torch.ones(2)
"""


def tree(node, names):
    """A leaf by its name, and any other node by the entries of its inputs."""
    if node is None:
        return None
    if hasattr(node, "variable"):
        assert (type(node).__name__, node.next_functions) == ("AccumulateGrad", ())
        return next(name for name in "xy" if names[name] is node.variable)
    return [(tree(source, names), index) for source, index in node.next_functions]


@pytest.mark.parametrize(
    "line",
    [
        "x * y",
        "c * x",
        "2 * x.sin() + 1",
        "(2 - x) / 4 - 1",
        "(x ** 2).sum()",
        "x.clamp(0, 1)",
        "torch.cat([x, c, y.exp()])",
        "x.gather(0, torch.tensor([0]))",
        "torch.where(c > 0, x, c)",
        "Pair.apply(1, x, c)[2]",
        "Pair.apply(1, x, y)[2] * Pair.apply(1, x, c)[0]",
    ],
)
def test_next_functions_have_pytorchs_entries(line):
    trees = []
    for library in (et, pytest.importorskip("torch")):
        names = {"torch": library}
        exec(PRELUDE, names)
        trees.append(tree(eval(line, names).grad_fn, names))
    assert trees[0] == trees[1]


def test_a_leaf_has_one_node_and_the_graph_does_not_keep_the_leaf():
    x = et.ones(2, requires_grad=True)
    (first, _), (second, _) = (x * x).grad_fn.next_functions
    assert first is second and first.variable is x
    del x
    with pytest.raises(AttributeError, match="only while the program keeps that leaf"):
        _ = first.variable


def test_grad_fills_what_retain_grad_asked_for_and_no_leaf(device):
    x = et.ones(2, device=device, requires_grad=True)
    y = x * 2
    z = y * 3
    y.retain_grad()
    z.retain_grad()
    by_y, _ = et.autograd.grad((z * z).sum(), [y, x])
    by_y.zero_()
    assert (x.grad, y.grad.tolist(), z.grad.tolist()) == (None, [36, 36], [12, 12])
