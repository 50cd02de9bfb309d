"""A tensor prints as it does in PyTorch, character for character."""

import re
import warnings

import numpy as np
import pytest

import edutensor as et
from edutensor.plugin import is_float
from tests.oracle.comparing import torch
from tests.oracle.drawing import Drawing


def assert_same_text(ours, theirs):
    """But for a number after a node's name, and where the longer module name moves a line break."""
    texts = [repr(ours), re.sub(r"Backward\d", "Backward", repr(theirs))]
    if "torch." in texts[1] or "grad_fn" in texts[1]:
        texts = [re.sub(r"\s+(?=dtype|layout|requires_grad|grad_fn)", " ", text) for text in texts]
    assert texts[0] == texts[1].replace("torch.", "edutensor.")


@pytest.mark.parametrize("seed", range(200))
def test_any_dense_tensor_prints_as_in_pytorch(seed):
    draw = Drawing(seed)
    large = draw.one((30,), (1000,), (1001,), (3, 25), (40, 40), (2, 600), (7, 6, 30), (7, 2, 9, 9))
    data = draw.tensor(large if draw.chance(0.2) else draw.shape(0, 4))
    scale = draw.one(1, 1, 1, 8, 1e-5, 1e3, 1e9) if is_float(data.values.dtype) else None
    ours, theirs = data.build(et, "cpu"), data.build(torch, "cpu")
    if scale and draw.flag():
        ours, theirs = ours * scale, theirs * scale
    assert_same_text(ours, theirs)


@pytest.mark.parametrize("convert", ["to_sparse", "to_sparse_csr"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32"])
@pytest.mark.parametrize("values", [[[0, 1.5], [2, 0]], np.zeros((2, 3)), np.ones((40, 30))])
def test_a_sparse_tensor_prints_as_in_pytorch(values, dtype, convert):
    array = np.array(values).astype(dtype)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(torch.tensor(array), convert)().requires_grad_(dtype == "float64")
    ours = getattr(et.tensor(array), convert)().requires_grad_(dtype == "float64")
    assert_same_text(ours, theirs)
