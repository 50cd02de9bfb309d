"""The ops that torchvision and transformers compute with, in values and gradients."""

import itertools

import numpy as np
import pytest

import edutensor as et

torch = pytest.importorskip("torch")

SHAPES = {"x": (2, 4, 7, 9), "grid": (2, 3, 5, 2), "theta": (2, 2, 3), "a": (5, 3), "b": (5, 3)}
SPECIAL = "t.tensor([0.0, -0.0, 1, -1, t.inf, -t.inf, t.nan], device=a.device)"
LINES = [
    *(
        f"F.interpolate(x, {size}, mode={mode!r}, antialias=True)"
        for size in ((3, 4), (7, 20), (1, 1))
        for mode in ("bilinear", "bicubic", "lanczos")
    ),
    "F.interpolate(x, (3, 4), mode='bilinear', align_corners=True, antialias=True)",
    "F.interpolate(x, scale_factor=0.6, mode='bicubic', antialias=True)",
    "F.interpolate((x.abs() * 60).byte(), (3, 11), mode='bicubic', antialias=True)",
    *(
        f"F.grid_sample(x, grid, *{settings})"
        for settings in itertools.product(
            ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"), (False, True)
        )
    ),
    "F.affine_grid(theta, (2, 1, 3, 4), False)",
    "F.affine_grid(theta, (2, 1, 3, 4), True)",
    "F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)",
    "t.atan2(a, b[0])",
    f"t.atan2({SPECIAL}[:, None], {SPECIAL})",
    f"t.stack([{SPECIAL}.isneginf(), {SPECIAL}.isposinf()])",
    "a.masked_fill(b > 0, t.nan).nansum(1)",
    "t.stack(a.detach().aminmax(dim=1))",
    *(f"x.rot90({k}, (-1, 1))" for k in range(-1, 3)),
    "t.cat(a.tensor_split(3)[::-1])",
    "t.cat(t.tensor_split(a, indices=(1, -1), dim=-1)[::-1], 1)",
    "a.T.as_strided((2, 3), (1, 4), 2)",
    "a.detach().as_strided((3, 3), (1, 1))",
    "a.view(t.int32)",
    "a[1:].view(t.uint8)[:, 4:].view(t.int16)",
    "t.searchsorted(a.round().sort()[0], b.round(), right=True)",
    "t.searchsorted(a.round()[:, 0].sort()[0], b.round())",
    "t.linalg.lstsq(a, b[:, :2]).solution",
    "t.linalg.lstsq(a.T, b[0]).solution",
]


def outcome(lib, line, device):
    draws = np.random.default_rng(0)
    names = {
        name: lib.tensor(
            draws.normal(size=shape), dtype=lib.float32, device=device
        ).requires_grad_()
        for name, shape in SHAPES.items()
    }
    y = eval(line, {"t": lib, "F": lib.nn.functional, **names})
    if y.requires_grad:
        y.backward(lib.tensor(draws.normal(size=y.shape), dtype=y.dtype, device=device))
    grads = [lib.zeros(x.shape) if x.grad is None else x.grad for x in names.values()]
    return [x.detach().cpu().numpy() for x in (y, *grads)]


@pytest.mark.parametrize("line", LINES)
def test_an_op_gives_pytorchs_values_and_gradients(line):
    for ours, theirs in zip(outcome(et, line, "sim:1"), outcome(torch, line, "cpu"), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 2e-5, strict=True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("F.interpolate(x, 3, antialias=True)", "antialias"),
        ("F.interpolate(x, 3, mode='lanczos')", "antialias"),
        ("F.grid_sample(x, grid[:1])", "a grid"),
        ("F.affine_grid(theta, (3, 1, 2, 2))", "matrices"),
        ("F.scaled_dot_product_attention(x, x[:, :3], x[:, :3], enable_gqa=True)", "must divide"),
        ("a.as_strided((4, 4), (4, 1))", "own elements"),
        ("a.view(t.float64)", "cannot be viewed"),
        ("a.rot90(1, (0, -2))", "two different axes"),
        ("a.tensor_split(0)", "at least one"),
        ("t.searchsorted(a, b[:2])", "one for each row"),
    ],
)
def test_what_pytorch_refuses_is_refused_with_its_cause(line, words):
    with pytest.raises((RuntimeError, ValueError)) as theirs:
        outcome(torch, line, "cpu")
    with pytest.raises(theirs.type, match=words):
        outcome(et, line, "cpu")
