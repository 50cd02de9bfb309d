import re

import numpy as np
import pytest

from edutensor import viz
from tests.viz.legibility import assert_legible, hovers, labels
from tests.workitems import kernels


@pytest.mark.parametrize("fault", kernels.FAULTS)
def test_a_step_runs_from_barrier_to_barrier_and_a_fault_is_the_last(fault):
    view = viz.kernel(
        kernels.source(0, fault), kernels.N, kernels.GROUP, *kernels.arguments(0), kernels.N
    )
    assert_legible(view)
    if fault:
        assert str(view.run.fault).splitlines()[0] in view.text()
    else:
        assert view.steps == 4 * 2 + 1
        assert (
            "Group 1 runs from the start to the barrier at line 11, with 32 global reads"
            in view.text(2)
        )
        assert any(
            text.startswith("work-item 9 writes shared[0][1] = ") for text in hovers(view, 2)
        )


def test_a_large_launch_shows_its_ends_and_the_culprit_and_keeps_text_as_text(tmp_path):
    source = "__kernel void f(__global int *out) { // </script><b>\n out[get_global_id(0)] = 1; }"
    view = viz.kernel(source, 8192, 128, np.zeros(8100, np.int32))
    assert view.steps == 40
    assert "8100" in labels(view)
    assert_legible(view)
    view.save(tmp_path / "a.svg")
    assert "<b>" not in (tmp_path / "a.svg").read_text("utf-8")


@pytest.mark.parametrize("side", [16, 64])
def test_a_matrix_shows_the_whole_groups_tile_and_left_out_rows_are_told(side):
    source = """__kernel void f(__global float *out, __global const float *x, int n) {
        int c = get_global_id(0), r = get_global_id(1);
        out[c * n + r] = x[r * n + c];
    }"""
    view = viz.kernel(source, (16, 8), (8, 8), *np.zeros((2, side, side), np.float32), side)
    assert_legible(view)
    cells = [re.match(r"Row (\d+), column (\d+): .* (reads|writes)", x) for x in hovers(view, 1)]
    found = {(int(x[1]), int(x[2]), x[3]) for x in cells if x}
    tile = [(r, c) for r in range(8) for c in range(8, 16)]
    assert found == {(r, c, "reads") for r, c in tile} | {(c, r, "writes") for r, c in tile}
    words = " ".join(labels(view, 1))
    assert "Only 32 of the group's 64 work-items" in words
    assert ("part [0:32, 6:38]" in words) == (side == 64)
