"""Results that PyTorch leaves open, and so follow one rule here; and corners where it has one."""

import math

import numpy as np
import pytest

import edutensor as et
from tests.ops import snippets

NAN, INF = math.nan, math.inf


def evaluated(source, device):
    with device:
        return snippets.run(source, {"et": et, "t": et.tensor, "nan": NAN, "inf": INF, "np": np})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("t([7, -7]) // 0", [0, 0]),
        ("t([7, -7]) % t(0)", [0, 0]),
        ("t([7, -7]).div(0, rounding_mode='trunc')", [0, 0]),
        ("t([nan, inf, -inf, -2.7]).long()", [0, 2**63 - 1, -(2**63), -2]),
        ("t([1, 3, 3, 1]).topk(3).indices", [1, 2, 0]),
        ("t([1, 3, 3, 1]).topk(3, largest=False, sorted=False).indices", [0, 3, 1]),
        ("t([1, nan, 3, 1]).argsort(descending=True)", [1, 2, 0, 3]),
        ("x = et.zeros(2); x[[0, 0, 1, 0]] = t([1.0, 2, 3, 4]); x", [4, 3]),
        ("et.arange(5)[::-2]", [4, 2, 0]),
    ],
)
def test_one_rule_holds_on_every_device(source, expected, device):
    assert evaluated(source, device).tolist() == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("t([7, -7]) // t([-2, 2])", [-4, -4]),
        ("t([7, -7]) % t([-2, 2])", [-1, 1]),
        ("t([7, -7, -6]).div(2, rounding_mode='trunc')", [3, -3, -3]),
        ("t([7.0, -7]).div(2, rounding_mode='trunc')", [3, -3]),
        ("t([2, 1, -1]) ** t(-3)", [0, 1, -1]),
        ("t([0.5, 1.5, 2.5, -0.5, -1.5, 2.51]).round()", [0, 2, 2, 0, -2, 3]),
        ("et.ones(7, dtype=et.bool).cumsum(0)", [1, 2, 3, 4, 5, 6, 7]),
        ("et.cat([t([]), et.ones(1, 2)], 1)", [[1, 1]]),
        ("et.cat([t([]), t([])], 1)", []),
        ("et.linspace(-1.5, 2, 4, dtype=et.int64)", [-1, 0, 1, 2]),
        ("et.arange(6).reshape(shape=(2, 3)).sum(axis=1, keepdims=True)", [[3], [12]]),
        ("et.permute(input=et.ones(1, 2), dims=(1, 0))", [[1], [1]]),
        ("et.max(t([1, 4]), other=t([3, 2]))", [3, 4]),
        ("et.arange(3).split(split_size=2)[1]", [2]),
        ("et.where(t([[0, 1], [1, 1]]))[1]", [1, 0, 1]),
        ("et.arange(4)[[t(3), t(0)]]", [3, 0]),
        ("t(3).mT", 3),
    ],
)
def test_a_corner_gives_what_pytorch_gives(source, expected, device):
    assert evaluated(source, device).tolist() == expected


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("1 - t([True])", RuntimeError, "use ~mask"),
        ("t([1.0]) - t([True])", RuntimeError, "use ~mask"),
        ("+t([True])", RuntimeError, "not defined for bool"),
        ("t([True]).argmax()", RuntimeError, "argmax is not defined for bool"),
        ("~t([1.0])", TypeError, "not float32"),
        ("t([1]).add(1, alpha=1.0)", RuntimeError, "alpha=1.0 cannot scale int64"),
        ("t([1.0]).add_(1, alpha=True)", RuntimeError, "alpha=True cannot scale float32"),
        ("t([1.0]).add_(1, alpha=[2])", TypeError, "alpha is a number"),
        ("t([1]) ** -1", RuntimeError, "negative power"),
        ("t([1], dtype='uint8') ** 300", RuntimeError, "300 does not fit uint8"),
        ("t([1], dtype='uint8').fill_(-0.5)", RuntimeError, "does not fit uint8"),
        ("t([1.0]).half().clamp(max=1e6)", RuntimeError, "does not fit float16"),
        ("t([1.0]).half().masked_fill(t(True), -1e9)", RuntimeError, "does not fit float16"),
        ("t([1], dtype='uint8').where(t(False), 300)", RuntimeError, "300 does not fit uint8"),
        ("t([1.0]).mT", RuntimeError, "is a vector"),
        ("t([]).norm(-1)", RuntimeError, "no elements"),
        ("t([1.0]).max(keepdim=True)", TypeError, "not a mix"),
        ("t([1.0]).max(t([2.0]), True)", TypeError, "not a mix"),
        ("et.ones(2, 2).sum((0, -2))", RuntimeError, "twice"),
        ("et.ones(2, 2).sum(True)", TypeError, "keepdim=True"),
        ("et.ones(2, 2).tril(0.5)", TypeError, "integer"),
        ("et.ones(2, 2)[[[0, 1], [1, 0]]]", IndexError, r"x\[rows, columns\]"),
        ("t([1.0, 0.0]).multinomial(2)", RuntimeError, "replacement=True"),
    ],
)
def test_a_call_with_no_sound_answer_is_refused(source, kind, message):
    with pytest.raises(kind, match=message):
        evaluated(source, et.device("cpu"))
