"""Sizes that the kit does not reach: the limits on loops, work-groups and bindings."""

import numpy as np
import pytest

import edutensor as et
from edutensor.plugin import DeviceError, Formula, Term
from edutensor_webgpu import use_kernels


def test_a_long_row_is_reduced_whole(webgpu):
    x = et.ones(1, device=webgpu).expand(3_000_001)
    assert x.sum().item() == 3_000_001
    values = et.zeros(70_000, 3)
    values[[69_999, 40_000], 0], values[300, 1], values[[66_000, 9], 2] = 1, 2, float("nan")
    for there in (values.to(webgpu), values.T.contiguous().to(webgpu).T):
        assert there.argmax(0).tolist() == [40_000, 300, 9]


@pytest.mark.parametrize("method", ["naive", "tiled", "tuned"])
def test_each_matmul_is_right_at_the_edges_and_for_every_layout(method, webgpu, monkeypatch):
    monkeypatch.setattr(
        "edutensor_webgpu.matmul._MOST_READS", 2**16
    )  # so it takes several launches
    a, b = et.randint(-3, 4, (2, 130, 270)).float(), et.randint(-3, 4, (270, 67)).float()
    with use_kernels(matmul=method), et.record(values=False) as recording:
        plain = a.to(webgpu) @ b.to(webgpu)
        turned = b.to(webgpu).T @ a.to(webgpu).mT
    assert plain.cpu().equal(a @ b) and turned.cpu().equal((a @ b).mT)
    ran = {x.name for event in recording.events for x in event.activities if x.kind == "run"}
    assert f"matmul_{method.replace('tuned', 'blocked')}" in ran or not ran


@pytest.mark.parametrize(
    "method", ["naive", "tiled", pytest.param("blocked", marks=pytest.mark.slow)]
)
def test_a_long_product_is_summed_whole(method, webgpu, monkeypatch):
    """With one group counted as enough, only the limit on loops divides the inner axis."""
    from edutensor_webgpu import matmul

    monkeypatch.setattr(matmul, "_ENOUGH_GROUPS", 1)
    side = 49 if method == "blocked" else 2
    x = et.ones(1, device=webgpu).expand(side, 70_001)
    with use_kernels(matmul=method.replace("blocked", "tuned")):
        assert (x @ x.T).cpu().equal(et.full((side, side), 70_001.0))


def test_many_values_for_one_place_are_all_added_and_halves_are_rounded_once(webgpu):
    index = et.zeros(100_000, dtype=et.int64, device=webgpu)
    for dtype, term, total in [(et.float32, 1, 100_000), (et.float16, 2**-10, 97.625)]:
        out = et.zeros(2, dtype=dtype, device=webgpu)
        values = et.full((100_000,), term, dtype=dtype, device=webgpu)
        assert out.scatter_add(0, index, values).tolist() == [total, 0]
    assert out.float().scatter(0, index, et.arange(100_000.0, device=webgpu))[0].item() == 99_999


def test_work_groups_go_on_in_a_second_row(webgpu):
    x = et.zeros(65_536 * 256 + 3, device=webgpu)
    x.fill_(2)
    assert (x.cpu().numpy() == 2).all()


def test_more_elements_than_a_shader_can_count_are_refused(webgpu):
    with pytest.raises(DeviceError, match="fewer than 2,147,483,648 elements"):
        et.ones(1, device=webgpu).expand(2**16, 2**16).sum()


def test_a_formula_may_have_more_buffers_than_a_shader_can_bind(webgpu):
    count = webgpu.backend.queue.adapter.most_buffers + 1
    tensors = [et.full((5,), float(n), device=webgpu) for n in range(count)]
    terms = [Term("add", (f"t{n - 2}" if n > 1 else "x0", f"x{n}")) for n in range(1, count)]
    views = [x._array.view for x in tensors]
    formula = Formula(tuple(terms), (f"t{count - 2}", "t1"))
    webgpu.backend.kernels.fused(formula, views[:2], views)
    assert [tensors[0].tolist(), tensors[1].tolist()] == [[sum(range(count))] * 5, [3] * 5]


def test_a_fused_kernel_keeps_what_a_compiler_would_simplify_away(webgpu):
    def step(x):
        y, mask = x * 2, (x < 0).float()
        return x - x, y - y, y + -y, y / y, x * 0, (x + 1e8) - 1e8, mask * y * mask * x

    x, captured = et.tensor([np.inf, 1.0, 0.0]), et.capture(step)
    for _ in range(3):
        np.testing.assert_equal(
            *([y.tolist() for y in z] for z in (captured(x.to(webgpu)), step(x)))
        )
    view = et.viz.program(captured)
    assert any("op_subtract(x0, x0)" in view.text(step) for step in range(view.steps))
