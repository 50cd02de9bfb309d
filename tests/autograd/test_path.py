"""The plain path stays short enough to read."""

from pathlib import Path

import pytest

from tools.benchmarks import calls


@pytest.mark.parametrize("accumulating", [False, True])
def test_a_product_and_its_backward_run_little_python(accumulating):
    path = calls.path(accumulating)
    assert 50 < path.calls <= 70
    folders = {Path(code.co_filename).parent.name for code in calls.called(accumulating)}
    assert folders == {"core", "edutensor_cpu"}
