import re

import numpy as np
import pytest

import edutensor as et
from edutensor import viz
from tests.viz import programs
from tests.viz.legibility import assert_legible, labels

SHAPES = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, 1::2],
    "expanded": lambda x: x[1].expand(3, 6),
    "three axes": lambda x: x.reshape(2, 3, 4).permute(2, 0, 1),
    "scalar": lambda x: x[2, 3],
    "empty": lambda x: x[:0],
    "large": lambda x: (x.repeat(40, 30) / 7).T,
    "five axes": lambda x: x.repeat(4, 4).reshape(2, 4, 2, 4, 6),
}


@pytest.mark.parametrize("device", ["cpu", "sim:0"])
@pytest.mark.parametrize("make", SHAPES.values(), ids=SHAPES)
def test_every_step_gives_the_real_element_and_a_true_formula(make, device):
    tensor = make(et.arange(24, device=device).reshape(4, 6))
    view = viz.strides(t=tensor)
    assert_legible(view)
    assert view.steps > 1 or not tensor.numel()
    for step in range(view.steps - 1):
        found = re.search(r": t(\[.*?\])? is at (.+) = (\d+) in .* holds (\S+)\.", view.text(step))
        index, formula, position, value = found.groups()
        assert eval(formula.replace("×", "*")) == int(position)
        assert float(value) == pytest.approx(tensor[tuple(eval(index or "[]"))].item(), rel=1e-3)


def test_aliases_lie_on_one_strip_under_the_names_that_were_written():
    view = programs.aliases()
    assert "x, x.T and x[::-1, 1::2] share storage A." in view.text()
    assert "also x.T[1, 0] and x[::-1, 1::2][2, 0]" in view.text(1)
    assert "storage B" not in labels(view)
    assert_legible(view)


def test_a_copy_gets_a_strip_of_its_own():
    x = et.arange(6).reshape(2, 3)
    view = viz.strides(x, copy=x.T.contiguous())
    assert "x reads storage A; copy reads storage B." in view.text()
    assert_legible(view)


def test_tensors_from_a_list_are_numbered():
    assert "t2 reads storage B" in viz.strides(*[et.ones(1), et.ones(1)]).text()


def test_the_view_is_a_snapshot_and_keeps_no_memory():
    before = et.memory_stats("sim:0").allocated
    x = et.ones(3, device="sim:0", requires_grad=True)
    view = viz.strides(x)
    del x
    assert et.memory_stats("sim:0").allocated == before
    assert "holds 1." in view.text(0)


def test_what_is_no_dense_tensor_is_refused():
    with pytest.raises(TypeError, match="was given a numpy array"):
        viz.strides(np.ones(3))
    with pytest.raises(ValueError, match="1 to 6 tensors"):
        viz.strides()
