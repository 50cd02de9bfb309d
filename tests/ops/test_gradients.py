"""Gradients where finite differences cannot judge: shapes, ties, kinks and repeated indices."""

import itertools
import math

import numpy as np
import pytest

import edutensor as et
from tests.ops import snippets

NAN, INF = math.nan, math.inf
SHAPES = [(), (1,), (0,), (4,), (3, 1), (1, 1), (0, 1), (2, 1, 4), (1, 3, 0)]


def test_each_gradient_has_the_shape_of_its_input_however_that_was_broadcast(device):
    for left, right in itertools.product(SHAPES, repeat=2):
        try:
            count = math.prod(np.broadcast_shapes(left, right))
        except ValueError:
            continue
        a = et.full(left, 2.0, device=device, requires_grad=True)
        b = et.full(right, 3.0, device=device, requires_grad=True)
        (a * b).sum().backward()
        for x, other in ((a, 3), (b, 2)):
            assert x.grad.shape == x.shape
            assert x.grad.tolist() == np.full(x.shape, other * count / (x.numel() or 1)).tolist()


@pytest.mark.parametrize(
    ("source", "values", "gradient"),
    [
        ("x.max()", [5, 5, 1], [0.5, 0.5, 0]),
        ("x.min()", [1, 5, 1], [0.5, 0, 0.5]),
        ("x.amax()", [5, 5, 1], [0.5, 0.5, 0]),
        ("x.max(0).values", [5, 5, 1], [1, 0, 0]),
        ("x.topk(2).values", [5, 5, 5], [1, 1, 0]),
        ("x.max()", [1, NAN, 2], [0, 1, 0]),
        ("x.amax()", [1, NAN, 2], [NAN, NAN, NAN]),
        ("x.max().sqrt()", [0, -1], [INF, 0]),
        ("x.maximum(x.detach().flip(0))", [1, 2, 3], [0, 0.5, 1]),
        ("x.minimum(x.detach().flip(0))", [1, 2, 3], [1, 0.5, 0]),
        ("x.relu()", [-1, 0, 1], [0, 0, 1]),
        ("x.abs()", [-1, 0, 1], [-1, 0, 1]),
        ("x.clamp(0, 1)", [-1, 0, 1, 2], [0, 1, 1, 0]),
        ("x.sqrt()", [0, 4], [INF, 0.25]),
        ("x.log()", [0, 4], [INF, 0.25]),
        ("x ** 0", [0, 2], [0, 0]),
        ("0 ** x", [0, 2], [0, 0]),
        ("x ** x.detach()", [0, 2], [0, 4]),
        ("x.norm()", [0, 0], [0, 0]),
        ("x.std()", [3, 3], [0, 0]),
        ("x.div(x, rounding_mode='trunc')", [0, 2], [0, 0]),
        ("x.logsumexp(0)", [-INF, 1], [0, 1]),
        ("x[[2, 0, 2, 2]]", [1, 2, 3], [1, 0, 3]),
        ("x[et.tensor([2, 0, -1, 2], device=x.device)]", [1, 2, 3], [1, 0, 3]),
        ("y = et.zeros_like(x); y[[0, 0, 1]] = x; y", [1, 2, 3], [0, 1, 1]),
        ("et.cat([x[:0], x.detach().view(1, 2)])", [1, 2], [0, 0]),
    ],
)
def test_the_gradient_at_a_tie_a_kink_or_a_repeat(source, values, gradient, device):
    x = et.tensor(values, dtype=et.float32, device=device, requires_grad=True)
    snippets.run(source, {"et": et, "x": x}).sum().backward()
    np.testing.assert_allclose(x.grad.tolist(), gradient, rtol=1e-6)
