"""Runs one line of code in edutensor and in PyTorch, and compares all that comes of it.

In the line, `torch` is either library. Its tensors are given as `Data`, which both can build.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import edutensor as et
from edutensor.plugin import is_float
from tests.ops import snippets

torch = pytest.importorskip("torch")

TOLERANCE = {"bfloat16": 8e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """A tensor's values, and how they lie in memory."""

    values: np.ndarray
    lying: str = "contiguous"
    tracked: bool = False

    def __repr__(self):
        values = self.values
        return (
            f"<{values.dtype}{list(values.shape)} {values.tolist()}, {self.lying}, {self.tracked=}>"
        )

    def build(self, library, device):
        """A tensor that is a leaf, whatever its strides."""

        def made(values):
            if library is torch and values.dtype == ml_dtypes.bfloat16:  # it cannot read these
                return torch.tensor(np.array(values, np.float32, order="C")).bfloat16()
            return library.tensor(np.array(values, order="C"), device=device)

        values, axes = self.values, range(self.values.ndim)
        if self.lying == "transposed":
            x = made(values.T).permute(tuple(reversed(axes)))
        elif self.lying == "gapped":
            x = made(np.stack([np.ones_like(values), values], -1))[..., 1]
        elif self.lying == "reversed" and library is et:  # PyTorch has no negative strides
            x = made(np.flip(values))[tuple(slice(None, None, -1) for _ in axes)]
        elif self.lying == "broadcast":
            x = made(values[:1]).expand(values.shape)
        else:
            x = made(values)
        return x.detach().requires_grad_(self.tracked)


def name_of(dtype):
    return str(dtype).partition(".")[2]


def as_array(x):
    return np.array(x.tolist(), name_of(x.dtype)).reshape(tuple(x.shape))


def _built(argument, library, device, leaves):
    if isinstance(argument, Data):
        leaves.append(argument.build(library, device))
        return leaves[-1]
    if isinstance(argument, list | tuple):
        return type(argument)(_built(item, library, device, leaves) for item in argument)
    if isinstance(argument, np.dtype):
        return getattr(library, argument.name)
    return argument


def _gradients(library, outputs, leaves):
    """The gradient of each leaf, for seeds that tell the elements of the outputs apart."""
    outputs = [y for y in outputs if library.is_tensor(y) and y.requires_grad]
    leaves = [x for x in leaves if x.requires_grad]
    if not outputs or not leaves:
        return []
    seeds = [
        library.tensor(np.arange(y.numel()) % 5 * 0.5 - 0.5, dtype=y.dtype, device=y.device)
        for y in outputs
    ]
    seeds = [seed.reshape(y.shape) for seed, y in zip(seeds, outputs, strict=True)]
    found = library.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for x, g in zip(leaves, found, strict=True)]


class Outcome(NamedTuple):
    inputs: list
    outputs: list | Exception
    gradients: list | Exception = ()


def outcome(source, arguments, library, device):
    leaves = []
    names = {name: _built(value, library, device, leaves) for name, value in arguments.items()}
    with warnings.catch_warnings(action="ignore" if library is torch else "error"):
        try:
            result = snippets.run(source, names | {"torch": library, "device": device})
        except Exception as error:
            return Outcome(leaves, error)
        outputs = list(result) if isinstance(result, tuple) else [result]
        try:
            return Outcome(leaves, outputs, _gradients(library, outputs, leaves))
        except RuntimeError as error:
            return Outcome(leaves, outputs, error)


def assert_same_tensor(ours, theirs, tolerance, what, device):
    described = [(name_of(x.dtype), tuple(x.shape)) for x in (ours, theirs)]
    assert described[0] == described[1], f"dtype or shape of {what}"
    assert ours.device is device, f"device of {what}"
    actual, expected = as_array(ours), as_array(theirs)
    if is_float(expected.dtype):
        tolerance = max(tolerance, TOLERANCE[expected.dtype.name])
        same = np.allclose(actual.astype(float), expected.astype(float), tolerance, tolerance, True)
    else:
        same = np.array_equal(actual, expected)
    assert same, f"values of {what}: {actual.tolist()}, but PyTorch has {expected.tolist()}"


# PyTorch's errors for calls that edutensor answers. docs/coming-from-pytorch.md has the rules.
ANSWERED = ("ZeroDivisionError", "scalar_cpu\" not implemented for 'Bool'")
# Our errors for wrong calls that PyTorch lets pass when there is nothing to compute.
REFUSED_WHEN_EMPTY = (
    "needs floats",
    "are floats",
    "one numeric dtype",
    "is out of range for axis",
    "gather cannot use",
    "does not fit uint8",
    "does not fit int8",
    "does not fit int16",
)
# PyTorch mostly refuses a number that is too large for float16, but on some paths it gives inf.
REFUSED = ("does not fit float16",)


def assert_agree(source, arguments, device):
    """Both give the same values, shapes, dtypes and gradients, or the same class of exception."""
    theirs = outcome(source, arguments, torch, "cpu")
    ours = outcome(source, arguments, et, device)
    if isinstance(ours.outputs, Exception) and "has no float64" in str(ours.outputs):
        assert "float64" not in device.backend.description.dtypes
        return
    if isinstance(error := theirs.outputs, Exception):
        if not any(phrase in str(error) for phrase in ANSWERED):
            kind = type(error)
            assert isinstance(ours.outputs, kind), f"PyTorch raises {error!r}, not {ours.outputs!r}"
        return
    if isinstance(ours.outputs, Exception):
        has_empty = any(
            torch.is_tensor(x) and not x.numel() for x in theirs.inputs + theirs.outputs
        )
        if any(phrase in str(ours.outputs) for phrase in REFUSED + REFUSED_WHEN_EMPTY * has_empty):
            return
        raise ours.outputs
    # A result is as exact as the narrowest float that went into it, or came out.
    involved = filter(torch.is_tensor, theirs.inputs + theirs.outputs)
    tolerance = max((TOLERANCE.get(name_of(x.dtype), 0) for x in involved), default=0)
    assert len(ours.outputs) == len(theirs.outputs), "number of results"
    for actual, expected in zip(ours.outputs, theirs.outputs, strict=True):
        if torch.is_tensor(expected):
            assert_same_tensor(actual, expected, tolerance, "the result", device)
            assert actual.requires_grad == expected.requires_grad, "requires_grad"
        else:
            assert actual == expected, "the result"
    for actual, expected in zip(ours.inputs, theirs.inputs, strict=True):
        assert_same_tensor(actual, expected, tolerance, "an input, afterwards", device)
    if isinstance(theirs.gradients, Exception):
        return  # a derivative that PyTorch lacks; finite differences check ours
    if isinstance(ours.gradients, Exception):
        raise ours.gradients
    for actual, expected in zip(ours.gradients, theirs.gradients, strict=True):
        assert_same_tensor(actual, expected, tolerance, "a gradient", device)
