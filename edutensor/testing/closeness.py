"""PyTorch's `assert_close`, which textbooks use to compare two ways to one result."""

from collections.abc import Mapping
from typing import Any

from edutensor.ops.factories import as_tensor

_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raise `AssertionError` unless two tensors, or lists or dicts of them, are nearly equal."""
    settings = {k: v for k, v in locals().items() if k not in ("actual", "expected")}
    if (rtol is None) != (atol is None):
        raise ValueError("Give both rtol and atol, or neither.")
    if isinstance(actual, Mapping | list | tuple):
        keys = [set(x) if isinstance(x, Mapping) else range(len(x)) for x in (actual, expected)]
        if keys[0] != keys[1]:
            raise AssertionError(msg or f"The entries differ: {keys[0]} and {keys[1]}.")
        for key in keys[0]:
            assert_close(actual[key], expected[key], **settings)
        return
    a, b = (as_tensor(x, "float64" if type(x) is float else None) for x in (actual, expected))
    for name, is_checked in (("shape", True), ("device", check_device), ("dtype", check_dtype)):
        ours, theirs = getattr(a, name), getattr(b, name)
        if is_checked and ours != theirs:
            raise AssertionError(msg or f"The {name}s differ: {ours} and {theirs}.")
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(x.dtype.name, (0, 0)) for x in (a, b))
    a, b = a.detach().cpu(), b.detach().cpu()
    if rtol or atol or a.dtype is not b.dtype:
        a, b = a.double(), b.double()
    if (wrong := ~a.isclose(b, rtol, atol, equal_nan) if a.is_floating_point() else a != b).any():
        worst = (a.double() - b.double())[wrong].abs().max().item()
        found = f"{wrong.sum().item()} of {a.numel()} elements differ, by up to {worst:.3g}."
        raise AssertionError(msg or found)
