import numpy as np
import pytest

import edutensor as et
from edutensor import viz
from tests.viz import programs
from tests.viz.legibility import assert_legible, labels

PAIRS = [
    ((3, 1), (4,)),
    ((), (2, 2)),
    ((), ()),
    ((1,), (1, 1)),
    ((2, 3), (2, 3)),
    ((8, 1, 5), (7, 1)),
    ((2, 1, 3), (4, 1)),
    ((0, 1), (3,)),
    ((1, 0), (2, 1)),
    ((12,), (3, 1)),
    ((64, 32, 8, 8), (32, 1, 1)),
]


@pytest.mark.parametrize("shapes", PAIRS, ids=str)
def test_the_sum_that_is_shown_undoes_the_stretch(shapes):
    a, b = (et.randn(shape, requires_grad=True) for shape in shapes)
    view = viz.broadcast(a, b)
    assert_legible(view)
    grad = et.randn(np.broadcast_shapes(*shapes))
    (a + b).backward(grad)
    for tensor, line in zip((a, b), view.text().splitlines()[2:], strict=True):
        shown = eval(line[line.index("grad") :], {"grad": grad})
        assert shown.shape == tensor.shape
        assert et.allclose(shown, tensor.grad, atol=1e-3)


def test_axes_stretch_one_at_a_time_from_the_right():
    view = programs.outer_sum()
    assert [labels(view, step).count("20") for step in range(3)] == [1, 4, 4]
    assert "shape (4,), stride (1,)" in labels(view, 0)
    assert "shape (3, 4), stride (0, 1)" in labels(view, 2)
    assert "34" not in labels(view, 2)
    assert "34" in labels(view, 3)


def test_shapes_that_do_not_fit_show_the_axis_at_fault():
    view = viz.broadcast(et.ones(2, 3, 4), et.ones(5, 1))
    assert "Axis 1 has sizes 3 and 5. They differ" in view.text()
    assert "✗" in labels(view)
    assert_legible(view)


def test_an_added_axis_of_one_is_undone_although_nothing_stretched():
    text = viz.broadcast(et.ones(3), et.ones(1, 3)).text(-2)
    assert "only loses the axes of size 1" in text and "grad.sum(0)" in text


def test_a_sparse_tensor_is_refused_by_the_view():
    with pytest.raises(TypeError, match=r"viz.broadcast draws dense.*sparse_coo tensor"):
        viz.broadcast(et.eye(2).to_sparse(), et.ones(2))


def test_the_sum_is_the_librarys_own_where_numpy_would_promote_otherwise():
    a, b = et.tensor([200], dtype=et.uint8), et.tensor(100)
    view = viz.broadcast(a, b)
    assert (a + b).tolist() == [44]
    assert "44" in labels(view, view.steps - 1)
    assert "300" not in labels(view, view.steps - 1)


def test_operands_on_two_devices_are_refused_as_by_add():
    with pytest.raises(RuntimeError, match="same device"):
        viz.broadcast(et.ones(2), et.ones(2, device="sim:0"))
