import pytest

import edutensor as et
from edutensor import viz
from edutensor.viz.scene import colors
from edutensor.viz.scene.marks import Shape
from tests.recording import programs
from tests.viz import models
from tests.viz.legibility import assert_legible, hovers, labels


def step_that_says(view, words):
    return next(step for step in range(view.steps) if words in view.text(step).splitlines()[0])


def storages(view, step, device):
    return [row[1] for row in view._table(step % view.steps) if row[0] == device]


def test_module_to_moves_one_tensor_a_step():
    view = viz.placement(programs.moving())
    paths = [
        f"{n}.{name}{end}" for n in "01" for name in ("weight", "bias") for end in ("", ".grad")
    ]
    paths.append("count")
    for step in range(10):
        assert [name for name in storages(view, step, "sim:0") if name in paths] == paths[:step]
        assert set(paths) <= set(storages(view, step, "cpu"))
    assert "copies the gradient 0.weight.grad from cpu to sim:0 (48 B)" in view.text(2)
    assert "copies the buffer count" in view.text(9)
    assert not set(paths) & set(storages(view, -1, "cpu"))
    assert (labels(view, 0).count("0.weight"), labels(view, 1).count("0.weight")) == (1, 2)


def test_a_gradient_crosses_back_along_a_purple_arrow():
    view = viz.placement(programs.crossing())
    step = step_that_says(view, "crosses back from sim:0 to cpu")
    arrows = [m for m in view._scene.marks if isinstance(m, Shape) and m.thickness == 3]
    assert [arrow.edge for arrow in arrows if arrow.shown.at(step)] == [colors.GRADIENT]
    assert len(arrows) == 4
    assert "w.grad" in storages(view, step, "cpu")
    assert "w.grad" not in storages(view, step - 1, "cpu")


@pytest.mark.parametrize("others", [0, 100_000, 3_000_000])
def test_views_share_their_storages_row(others):
    """The size of the other storages sets the width of a column, which must not break the name."""
    held = [et.empty(others, device="sim:0")]
    view = viz.placement(programs.crossing())
    held.clear()
    step = step_that_says(view, "gives first")
    assert "near" in labels(view, step - 1)
    assert "near, first" in labels(view, step), view.text(step)
    assert any("first: float32 (2,), strides (1,), offset 0" in text for text in hovers(view, step))


def test_storages_without_a_row_are_added_up():
    with programs.small_device(2**16) as tiny, et.record() as rec:
        kept = [et.ones(4).to(tiny) for _ in range(30)]
    rows = [
        row
        for row in viz.placement(rec)._table(-1 % viz.placement(rec).steps)
        if row[0] == "tiny:0"
    ]
    assert len(rows) == 17
    assert (rows[-1][1], rows[-1][-1]) == ("other storages", f"{(len(kept) - 16) * 16} B")


def test_a_copy_passes_over_a_device_in_between():
    x, between = et.ones(2), et.ones(2, device="sim:0")
    with et.record() as rec:
        x.to("sim:1").sum().item()
    view = viz.placement(rec)
    assert {"cpu", "sim:0", "sim:1", "between"} <= set(labels(view)) and between.ndim
    assert_legible(view)


@pytest.mark.parametrize("program", programs.ALL)
def test_every_step_is_legible(program):
    assert_legible(viz.placement(programs.recorded(program)))


def test_anything_but_a_recording_is_refused():
    with pytest.raises(TypeError, match=r"given a Tensor.*record"):
        viz.placement(et.ones(1))


def test_memory_goes_back_on_the_device_that_had_it():
    with et.record() as rec:
        pair = et.ones(2).to("sim:0"), et.ones(2, device="sim:0").cpu()
        del pair
    view = viz.placement(rec)
    assert step_that_says(view, "nothing holds pair on sim:0 now")
    assert step_that_says(view, "nothing holds pair on cpu now")


def test_a_copy_is_named_after_a_nameless_result():
    with et.record() as rec:
        et.ones(2).exp().to("sim:0")
    assert step_that_says(viz.placement(rec), "nothing holds copy of exp result on sim:0")


def test_a_storage_has_the_shape_of_the_tensor_that_names_it():
    bias = et.ones(4, requires_grad=True)
    with et.record() as rec:
        (et.ones(2, 4, 3) + bias.view(4, 1)).sum().backward()
    view = viz.placement(rec)
    assert ["bias.grad", "gradient", "float32 (4,)"] in [
        r[1:4] for r in view._table(view.steps - 1)
    ]


def test_a_large_model_is_grouped_by_module_and_no_weight_is_other():
    rows = viz.placement(models.transformer_step("sim:0", layers=6)).text().splitlines()
    assert sum(" Block (blocks." in row and row.endswith("198 KiB") for row in rows) == 6


def test_a_row_keeps_its_dtype_and_shape_beside_two_other_devices():
    weight = et.ones(2, 3)
    with et.record() as rec:
        weight.to("sim:0").to("sim:1")
    assert "float32 (2, 3)" in labels(viz.placement(rec), 0)
