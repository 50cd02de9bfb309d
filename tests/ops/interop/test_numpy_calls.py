"""A host tensor in code that was written for numpy arrays and Python numbers."""

import numpy as np
import pytest

import edutensor as et

VALUES = np.array([[1, 0, 3], [4, -5, 6]], "f")
REDUCTIONS = ["sum", "mean", "std", "var", "any", "all", "min", "max", "amin", "amax", "argmax"]
REDUCTIONS += ["argmin", "prod", "round", "real"]


@pytest.mark.parametrize("sign", ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^"])
def test_an_array_that_is_updated_by_a_tensor_changes_in_place(sign):
    start = np.array([[5, 6], [7, 8]], "i" if sign in "&|^" else "f")
    other = start // 2
    expected, arrays = eval(f"start {sign} other"), [start.copy()]
    exec(f"for w in arrays: w {sign}= step", {"arrays": arrays, "step": et.tensor(other)})
    assert np.array_equal(arrays[0], expected)


def test_an_array_refuses_an_update_that_would_lose_a_graph():
    array, w = np.ones(2, "f"), et.ones(2, requires_grad=True)
    assert (array - w).requires_grad
    with pytest.raises(RuntimeError, match="detach"):
        array -= w
    assert array.tolist() == [1, 1]


@pytest.mark.parametrize("name", [*REDUCTIONS, "size", "nonzero", "argwhere", "sort"])
def test_a_function_of_numpy_means_what_it_means_for_an_array(name):
    function = getattr(np, name)
    np.testing.assert_equal(function(et.tensor(VALUES)), function(VALUES))


def test_other_functions_of_numpy_keep_a_tensor_or_convert_several():
    x = et.tensor(VALUES[:1], requires_grad=True)
    assert np.squeeze(x).requires_grad
    assert np.array_equal(np.concatenate([x.detach(), VALUES[1:]]), VALUES)


def test_python_rounds_one_element_and_refuses_many(device):
    assert round(et.tensor(0.126, device=device, requires_grad=True), 2) == 0.13
    assert round(et.tensor([2.5], device=device)) == 2
    with pytest.raises(ValueError, match="one element"):
        float(et.ones(2, device=device))
