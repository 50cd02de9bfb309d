"""What a composite gets without code of its own: one box in the graph, and every device."""

import subprocess
import sys

import pytest

import edutensor as et
from edutensor import nn
from edutensor.viz.graph_view.folding import Folding
from edutensor.viz.graph_view.outline import Outline


def test_making_a_tensor_loads_neither_layers_nor_drawing_nor_the_compiler():
    program = "import sys, edutensor; edutensor.ones(1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "edutensor.ops" in loaded
    assert not any(part in loaded for part in ("edutensor.nn", "edutensor.capturing", "matplotlib"))


@pytest.mark.parametrize(
    "source",
    """x.log2(); x.tan(); x.prod(1); x.cumprod(0); x.median(); x.roll(1, 0); x.tile(2); x.diag()
    x.repeat_interleave(2); x.index_select(0, i); x.index_add(0, i, x); x.index_fill(0, i, 1)
    x.scatter(0, j, x); x.scatter_add_(0, j, y); x.round(decimals=1); x.lerp(y, 0.5); x.det()
    et.einsum('ij,jk,kl', x, y, x); et.meshgrid(i, i, indexing='ij'); et.cdist(x, y); i.bincount()
    x.unique(); F.group_norm(x, 1); F.silu(x); F.normalize(x); F.smooth_l1_loss(x, y); lstm(x)
    attention(x, y, y)""".replace("\n    ", "; ").split("; "),
)
def test_a_call_is_one_box(source):
    names = {"x": et.rand(2, 2), "y": et.rand(2, 2), "i": et.tensor([1, 0]), "j": et.eye(2).long()}
    names |= {
        "et": et,
        "F": nn.functional,
        "lstm": nn.LSTM(2, 3),
        "attention": nn.MultiheadAttention(2, 1),
    }
    with et.record(values=False) as rec:
        eval(source, names)
    assert len(list(Folding(Outline(rec.log), 0, False).groups())) == 1
