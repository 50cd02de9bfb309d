"""Corners that drawn examples seldom reach: second backwards, signs of zero, mixed bounds."""

import numpy as np
import pytest

import edutensor as et
from tests.ops import snippets, table

torch = pytest.importorskip("torch")


def runs_backward_twice(lib, source, **where):
    names = {
        name: lib.tensor(np.float32(x), requires_grad=True, **where)
        for name, x in table.FLOATS.items()
    }
    names |= {name: lib.tensor(x, **where) for name, x in table.CONSTANTS.items()}
    try:
        result = snippets.run(source, {"et": lib, **names})
        totals = [y.sum() for y in (result if isinstance(result, tuple) else [result])]
        for _ in range(2):
            lib.autograd.backward(totals)
    except (RuntimeError, ValueError, TypeError):
        return None
    return np.concatenate([x.grad.flatten().tolist() for x in names.values() if x.grad is not None])


@pytest.mark.filterwarnings("ignore:The use of `x.T`")
def test_where_pytorch_saves_nothing_backward_runs_twice(device):
    lines = [*table.DIFFERENTIABLE, "a.clone().add_(v, alpha=2)", "a.clone().sub_(v, alpha=3)"]
    expected = {
        line: grads for line in lines if (grads := runs_backward_twice(torch, line)) is not None
    }
    assert {"a.tril()", "a.add(v, alpha=3)", "a.round()"} <= expected.keys()
    for line, grads in expected.items():
        np.testing.assert_allclose(
            runs_backward_twice(et, line, device=device), grads, 1e-6, 0, err_msg=line
        )


@pytest.mark.parametrize(
    "source",
    [
        "a % b",
        "a % 2",
        "-4 % b",
        "a // b",
        "a.div(b * 9, rounding_mode='trunc')",
        "(a / 9).round()",
    ],
)
def test_a_zero_has_pytorchs_sign(device, source):
    values = {"a": [4, -4, 4, -4, 0, -0.0, 0, -0.0], "b": [2.0, 2, -2, -2, 2, 2, -2, -2]}
    theirs = eval(source, {name: torch.tensor(x) for name, x in values.items()})
    ours = eval(source, {name: et.tensor(x, device=device) for name, x in values.items()})
    assert str(ours.tolist()) == str(theirs.tolist())


@pytest.mark.parametrize("data", [[5], [True], 5, 5.0])
@pytest.mark.parametrize("bounds", ["-1, wide", "wide, 9", "wide", "narrow, wide", "1.5, narrow"])
def test_clamp_picks_pytorchs_dtype(data, bounds):
    def clamped(lib):
        names = {"wide": lib.tensor(2.5, dtype=lib.float64), "narrow": lib.tensor(2)}
        result = eval(f"x.clamp({bounds})", {"x": lib.tensor(data), **names})
        return str(result.dtype).split(".")[1], result.tolist()

    assert clamped(et) == clamped(torch)


@pytest.mark.parametrize(
    "call",
    [
        "flatten()",
        "contiguous()",
        "float()",
        "cpu()",
        "to('cpu')",
        "squeeze()",
        "view(3)",
        "reshape(3)",
    ],
)
def test_the_same_calls_return_the_leaf_itself(call):
    def is_itself(x):
        return eval(f"x.{call}") is x

    leaves = torch.ones(3, requires_grad=True), et.ones(3, requires_grad=True, device="cpu")
    assert is_itself(leaves[0]) == is_itself(leaves[1])
