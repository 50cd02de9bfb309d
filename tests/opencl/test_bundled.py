"""The correction to pip's driver, and the self-test that stands behind it."""

import textwrap

import pytest

from edutensor_opencl import bundled, driver
from tests.opencl.processes import output_of

EXP = """
    import edutensor as et, numpy as np
    from edutensor_opencl import bundled, make_backends
    [index] = [i for i, b in enumerate(make_backends()) if bundled.is_bundled(b.queue.device)]
    x = np.linspace(-2, 2, 40, dtype="f")
    try:
        print(np.allclose(et.tensor(x, device=f"opencl:{index}").exp().cpu(), np.exp(x)))
    except RuntimeError as error:
        print(error)
"""


@pytest.fixture
def device():
    found = [device for device in driver.find_devices() if bundled.is_bundled(device)]
    if not found or bundled.target(found[0]) not in bundled._TARGETS:
        pytest.skip("this needs pip's PoCL, on a processor with AVX2")
    return found[0]


def test_another_build_of_pocl_is_left_alone(device, monkeypatch):
    monkeypatch.setattr(bundled, "_LIBRARY", b"libpocl-00000000.so")
    monkeypatch.setattr(bundled, "_target_field", lambda _: pytest.fail("it was touched"))
    bundled.correct_target(device)


@pytest.mark.slow
@pytest.mark.usefixtures("device")
def test_a_wrong_target_is_refused_and_its_builds_and_verdict_are_not_used_again(tmp_path):
    # What the driver guesses on Raptor Lake, put in place of the correction in every process.
    (tmp_path / "sitecustomize.py").write_text(
        textwrap.dedent("""
        from edutensor_opencl import bundled
        bundled._TARGETS = {"goldmont": ()}
        """)
    )
    cache = {"POCL_CACHE_DIR": str(tmp_path / "cache")}
    message = output_of(EXP, PYTHONPATH=str(tmp_path), **cache)
    assert "is not available (self-test)" in message
    assert "conda-forge pocl-cpu" in message
    assert output_of(EXP, **cache) == "True"
