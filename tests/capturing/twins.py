"""Runs one scenario twice, eagerly and captured, and compares all that it gives."""

import warnings

import numpy as np

import edutensor as et


def plain(value):
    if isinstance(value, et.Tensor):
        return {"values": value.detach().cpu().numpy().copy(), "tracked": value.requires_grad}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def assert_alike(ours, theirs, tolerance):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_alike(one, other, tolerance)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
    else:
        assert ours == theirs


def compare(scenario, tolerance=2e-5):
    """`scenario(capture)` yields values. This gives the number of replays among its calls."""
    results, captured = [], []

    def capture(function):
        captured.append(et.capture(function))
        return captured[-1]

    for wrap in (lambda function: function, capture):
        et.manual_seed(0)
        with warnings.catch_warnings(action="ignore", category=et.CaptureWarning):
            results.append([plain(value) for value in scenario(wrap)] + [et.rand(()).item()])
    assert_alike(results[1], results[0], tolerance)
    return sum(each.replays for each in captured)
