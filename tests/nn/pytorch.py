"""Runs one piece of code in PyTorch and in edutensor, and compares all that it gives."""

import numpy as np
import pytest

import edutensor as et

torch = pytest.importorskip("torch")

TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-9}


def values(x):
    return x.detach().cpu().numpy()


def assert_same(ours, theirs, what="result"):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key], key)
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, what)
    elif isinstance(theirs, torch.Tensor):
        tolerance = TOLERANCES.get(ours.dtype.name, 0)
        np.testing.assert_allclose(
            values(ours), values(theirs), tolerance, tolerance, err_msg=str(what), strict=True
        )
    else:
        assert ours == theirs, what


def floats(*shape, dtype="float32", seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def on_both_sides(array, device, tracked=True):
    if not isinstance(array, np.ndarray):
        return array, array
    tracked = tracked and array.dtype.kind == "f"
    return (
        et.tensor(array, device=device, requires_grad=tracked),
        torch.tensor(array, requires_grad=tracked),
    )


def compare_calls(device, ours, theirs, *inputs, **settings):
    """The results, and the gradients of the float `inputs`. What PyTorch refuses, we must."""
    our_inputs, their_inputs = zip(*(on_both_sides(x, device) for x in inputs), strict=True)
    pairs = {name: on_both_sides(x, device, tracked=False) for name, x in settings.items()}
    our_settings, their_settings = ({k: pair[i] for k, pair in pairs.items()} for i in (0, 1))
    try:
        expected = theirs(*their_inputs, **their_settings)
    except (RuntimeError, ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            ours(*our_inputs, **our_settings)
        return
    actual = ours(*our_inputs, **our_settings)
    assert_same(actual, expected)
    assert_same(our_settings, their_settings)
    if isinstance(expected, tuple):
        actual, expected = actual[0], expected[0]
    assert actual.device is device
    assert actual.requires_grad == expected.requires_grad
    if expected.requires_grad:
        seed = floats(*expected.shape, dtype=actual.dtype.name, seed=1)
        for result, start in zip(
            (actual, expected), on_both_sides(seed, device, False), strict=True
        ):
            result.backward(start)
        for number, (x, y) in enumerate(zip(our_inputs, their_inputs, strict=True)):
            if isinstance(y, torch.Tensor):
                assert_same(x.grad, y.grad, f"gradient {number}")


def compare_function(device, name, *inputs, **settings):
    ours, theirs = (getattr(library.nn.functional, name) for library in (et, torch))
    compare_calls(device, ours, theirs, *inputs, **settings)


def twin_modules(device, build):
    """The module that `build(library)` gives, from each side, with PyTorch's starting weights."""
    torch.manual_seed(0)
    ours, theirs = build(et), build(torch)
    ours.load_state_dict({key: et.tensor(values(x)) for key, x in theirs.state_dict().items()})
    return ours.to(device), theirs


def compare_modules(device, ours, theirs, *inputs):
    compare_calls(device, ours, theirs, *inputs)
    assert_same(ours.state_dict(), dict(theirs.state_dict()))
    assert_same(*({k: p.grad for k, p in m.named_parameters()} for m in (ours, theirs)))


def compare_layer(device, name, args, settings, *inputs):
    twins = twin_modules(device, lambda library: getattr(library.nn, name)(*args, **settings))
    compare_modules(device, *twins, *inputs)
