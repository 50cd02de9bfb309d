import numpy as np
import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.viz.scene import colors
from edutensor.viz.scene.marks import Image, Shape
from edutensor.viz.training_view.view import _Point
from tests.viz.legibility import assert_legible, labels

POINTS = et.tensor([[0.0, 1.0], [0.0, -1.0], [1.0, 1.0], [1.0, -1.0]])


def images(view, step=-1):
    return [m for m in view._scene.marks if isinstance(m, Image) and m.shown.at(step % view.steps)]


def test_each_point_is_a_step_with_its_loss():
    view = viz.training()
    assert "Nothing has been added" in view.text()
    assert_legible(view)
    for loss in (2.0, et.tensor(1.0, requires_grad=True), np.float32(0.5)):
        view.add(loss, accuracy=0.25)
    assert view.steps == 3
    assert "the loss is 1, and the accuracy is 25.0%" in view.text(1)
    assert {"0.5", "25.0%"} <= set(labels(view))
    assert_legible(view)


@pytest.mark.parametrize(
    "losses",
    [
        [0.0],
        [1e30, float("inf"), float("nan")],
        [-5.0, 3e-9],
        [float("nan")],
        np.linspace(9, 0, 500),
    ],
    ids=["zero", "diverges", "negative", "nan", "long"],
)
@pytest.mark.parametrize("log", [False, True])
def test_any_run_is_legible_and_ends_at_its_last_point(losses, log):
    view = viz.training(log=log)
    for loss in losses:
        view.add(loss)
    assert view.steps <= 40
    assert f"At point {len(losses)} the loss is {losses[-1]:.3g}." in view.text()
    assert_legible(view)


def test_the_boundary_is_drawn_the_right_way_up():
    view = viz.training(lambda x: x[:, 1], POINTS, [1, 0, 1, 1])
    view.add(1.0)
    assert "accuracy is 75.0%. The model gets 1 of 4" in view.text()
    (plane,) = images(view)
    top, bottom = (f"#{bytes(plane.pixels[row, 0, :3]).hex()}" for row in (0, -1))
    assert (top, bottom) == (colors.SERIES[1], colors.SERIES[0])
    assert_legible(view)


def test_misread_images_are_shown_with_truth_and_guess():
    inputs = et.eye(3, 64)
    view = viz.training(lambda x: x[:, :3], inputs, et.tensor([0, 1, 1]))
    view.add(1.0)
    assert "1 → 2" in labels(view)
    (digit,) = images(view)
    assert np.argwhere(digit.pixels[..., 0]).tolist() == [[0, 2]]
    assert_legible(view)


def test_measuring_does_not_disturb_training():
    model = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2)).to(
        "sim:0"
    )
    model[0].eval()
    view = viz.training(model, POINTS.numpy().astype("float64"), [0, 1, 0, 1])
    et.manual_seed(0)
    expected = et.rand(1).item()
    et.manual_seed(0)
    view.add(1.0)
    assert et.rand(1).item() == expected
    assert [module.training for module in model] == [False, True, True, True]
    assert model[1].running_mean.tolist() == [0] * 8


def test_mistakes_name_the_fix():
    with pytest.raises(TypeError, match=r"progress\.add\(loss\)"):
        viz.training([2.0, 1.0])
    with pytest.raises(ValueError, match="one class number for each row"):
        viz.training(lambda x: x, POINTS, [0, 1])
    with pytest.raises(ValueError, match="from 0 to 1"):
        viz.training().add(1.0, accuracy=97)


@pytest.mark.parametrize("targets", [[1, -1, 1, -1], [0.5, 0.0, 1.0, 1.0]])
def test_labels_that_are_no_class_numbers_are_refused(targets):
    with pytest.raises(ValueError, match="labels are class numbers"):
        viz.training(nn.Linear(2, 1), POINTS, et.tensor(targets))


def test_labels_may_be_true_and_false():
    progress = viz.training(lambda points: points[:, 1], POINTS, POINTS[:, 1] > 0)
    progress.add(0.1)
    assert "the accuracy is 100.0%" in progress.text()
    assert_legible(progress)


def curves(view, color):
    """The points of the lines of one colour, at the last step."""
    lines = [m for m in view._scene.marks if isinstance(m, Shape) and m.thickness == 2.5]
    return sorted({at for m in lines if m.edge == color for _, (at,) in m.outline})


def test_runs_lie_on_the_same_axes_and_each_has_its_own_model():
    view = viz.training(lambda x: x[:, 1], POINTS, [1, 0, 1, 0])
    for name, model, losses in [("good", None, [4, 2, 1]), ("bad", lambda x: -x[:, 1], [4, 3])]:
        view.start(name, model)
        for loss in losses:
            view.add(loss)
    assert "At point 2 the loss is 2 for good and 3 for bad." in view.text(1)
    assert {"good: 1", "bad: 3", "good: 100.0%", "bad: 0.0%", "of bad"} <= set(labels(view))
    assert set(curves(view, colors.SERIES[0])) & set(curves(view, colors.SERIES[1]))
    assert_legible(view)

    view.start("bad")  # as when its cell is run again
    view.add(9)
    assert "At point 1 the loss is 4 for good and 9 for bad." in view.text(0)


def test_a_constant_ratio_is_a_straight_line_on_a_logarithmic_axis():
    view = viz.training()
    for loss in (100, 1, 0.01, 0):
        view.add(loss)
    assert "0.01" not in labels(view)
    view.log = True
    first, second, third = (y for _, y in curves(view, colors.SERIES[0]))
    assert second - first == pytest.approx(third - second) and second > first
    assert {"100", "0.01", "This axis leaves out 1 loss of 0 or less."} <= set(labels(view))


def test_a_long_curve_keeps_its_spike_in_few_points():
    view = viz.training()
    view._runs["run 1"] = [_Point(9 if at == 7001 else 1, None, None) for at in range(20_000)]
    view.add(1)
    points = curves(view, colors.SERIES[0])
    assert len(points) < 4000 and len({y for _, y in points}) == 2


def test_mistakes_with_runs_name_the_fix():
    view = viz.training()
    with pytest.raises(TypeError, match="needs a name"):
        view.start(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="a view that has data"):
        view.start("a", nn.Linear(2, 2))
    for name in "abcdefgh":
        view.start(name * 30)
        view.add(1)
    with pytest.raises(ValueError, match="8 runs"):
        view.start("i")
    assert_legible(view)
