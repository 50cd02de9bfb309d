"""A dim, size or count may be a numpy integer, or a tensor of one integer."""

import numpy as np
import pytest

import edutensor as et
from tests.ops import snippets

DIMS = [
    *(f"x.{name}(n(1))" for name in ("sum", "mean", "var", "any", "all", "argmax", "amin")),
    *(f"x.{name}(n(1))" for name in ("argmin", "softmax", "cumsum", "sort", "unbind", "flip")),
    "x[:1].squeeze(n(0))",
    "x.unsqueeze(n(1))",
    "x.transpose(n(0), n(1))",
]
SIZES = [
    "x.split(n(3))",
    "x.split([n(1), n(3)])",
    "x.chunk(n(2))",
    "x.unfold(0, n(2), n(2))",
    "x.topk(n(2))",
    "x.reshape(n(2), -1)",
    "x.repeat(n(2), n(1))",
    "x[n(1) : n(3)]",
    "x.multinomial(n(2)) * 0",
]


def results(source, device, n):
    x = et.arange(1.0, 13.0, device=device).reshape(4, 3)
    result = snippets.run(source, {"x": x, "n": n})
    parts = result if isinstance(result, tuple) else [result]
    # As text, since a tensor or a numpy integer among these would still compare as equal.
    return repr([(y.shape, y.stride(), y.storage_offset(), y.tolist()) for y in parts])


@pytest.mark.parametrize("source", [*DIMS, *SIZES, "x.max(n(1))", "x.min(n(1))"])
def test_a_numpy_integer_does_as_an_int_does(source, device):
    assert results(source, device, np.int64) == results(source, device, int)


@pytest.mark.parametrize("source", DIMS + SIZES)  # to max and min, a tensor is a second operand
def test_a_tensor_does_as_an_int_does(source, device):
    assert results(source, device, et.tensor) == results(source, device, int)
