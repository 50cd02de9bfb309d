"""The plain path stays short enough to read."""

import pytest

from tools.benchmarks import calls


@pytest.mark.parametrize("accumulating", [False, True])
def test_a_product_and_its_backward_run_little_python(accumulating):
    path = calls.path(accumulating)
    assert 50 < path.calls <= 130
    assert path.functions <= 55
    assert path.files <= 14
