"""Runs a program of `libraries/` under PyTorch and under edutensor, and compares each case."""

import pickle
from pathlib import Path

import numpy as np

from tests.compat.running import printed, python, run

LIBRARIES = Path(__file__).with_name("libraries")


def results(launch, program, file, cases=()):
    printed(launch(LIBRARIES / program, file, *cases))
    found = pickle.loads(file.read_bytes())
    for result in found.values():
        if isinstance(result, Exception):
            raise result
    return found


def assert_same(ours, theirs, where=""):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}/{key}")
    elif isinstance(theirs, list):
        for n, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}/{n}")
    elif not isinstance(theirs, np.ndarray):
        assert ours == theirs, where
    elif theirs.dtype == np.uint8:  # a float near a half may be rounded to either grey level
        np.testing.assert_allclose(ours, theirs, 0, 1, err_msg=where, strict=True)
        assert (ours != theirs).mean() < 0.02, where
    else:
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, err_msg=where, strict=True)


def compare(program, folder, device, cases_there=()):
    """All cases run on the host, and all or some with "cuda" standing for a device."""
    expected = results(python, program, folder / "pytorch")
    assert_same(results(run, program, folder / "host"), expected)
    there = results(
        lambda *args: run("--device", device, *args), program, folder / "there", cases_there
    )
    assert_same(there, {name: expected[name] for name in cases_there or expected})
