"""The wording of the losses' errors. Shapes and dtypes tell which of the usual mistakes it is."""

from __future__ import annotations

import math

from edutensor.core import dtypes
from edutensor.core.array import Shape
from edutensor.nn.errors import ShapeError, last_axis_to
from edutensor.ops import Tensor
from edutensor.ops.errors import BadIndexError

_ONE_LOGIT = "For one score an example, use binary_cross_entropy_with_logits, with float targets."


def not_scores(name: str, input: Tensor, target: Tensor) -> NotImplementedError:
    fix = "Use .float() first."
    if target.dtype.is_floating_point and target.ndim > input.ndim:
        fix = f"The scores come first, and the labels second: {name}(scores, labels)."
    elif target.shape == input.shape and not target.dtype.is_floating_point:
        fix = "Pass the model's scores as they are, without argmax."
    return NotImplementedError(
        f"{name} needs scores that are floats, not {input.dtype.name}. {fix}"
    )


def not_labels(name: str, target: Tensor) -> RuntimeError:
    return RuntimeError(
        f"{name} takes class numbers as targets, and these are {target.dtype.name}, of shape "
        f"{tuple(target.shape)}. Convert them with .long()."
    )


def bad_label(label: int, classes: int) -> BadIndexError:
    fix = "Count the labels from 0, and give the model one output for each class."
    if label < 0:
        fix = f"Count the labels from 0. To leave such examples out, pass ignore_index={label}."
    elif classes == 1:
        fix = f"Give the model one output for each class. {_ONE_LOGIT}"
    return BadIndexError(
        f"Target {label} is out of bounds: there are {classes} classes, so labels go from 0 to "
        f"{classes - 1}. {fix}"
    )


def mismatched_labels(name: str, input: Tensor, target: Tensor, wanted: Shape) -> ShapeError:
    """For a loss that takes a class number for each row of scores."""
    fix = _reshaping(target, wanted) or "Give one label for each prediction."
    if fix.endswith(").") and (target.dtype.is_floating_point or target.dtype is dtypes.bool_):
        fix = f"{fix[:-1]}.long()."
    if input.ndim > 2 and target.shape == input.shape[:-1]:
        fix = f"The classes belong on axis 1. If they come last, use {last_axis_to(1, input)}."
    elif input.ndim > 2 and target.shape == (math.prod(input.shape[:-1]),):
        fix = "The classes belong on axis 1. If they come last, use input.flatten(0, -2)."
    elif target.shape == input.shape and input.ndim == 1:
        fix = f"Pass scores of shape (n, classes), without argmax. {_ONE_LOGIT}"
    elif target.shape == input.shape and input.shape[1] == 1:
        fix = _ONE_LOGIT
    elif target.shape == input.shape:
        fix = "If the target is one-hot, turn it into class numbers: target.argmax(1)."
    return _mismatch(name, input, target, wanted, fix)


def mismatched_targets(name: str, input: Tensor, target: Tensor) -> ShapeError:
    """For a loss that takes a target for each element."""
    if fix := _reshaping(target, input.shape):
        sizes = zip(reversed(input.shape), reversed(target.shape), strict=False)
        if input.numel() > 1 and all(a == b or 1 in (a, b) for a, b in sizes):
            fix = f"Broadcasting could compare predictions with other examples' targets. {fix}"
    elif input.ndim == 2 and target.shape == input.shape[:1]:
        fix = "Give the model one output. If the targets are class numbers, use cross_entropy."
    else:
        fix = "Give one target for each prediction."
    return _mismatch(name, input, target, input.shape, fix)


def _reshaping(target: Tensor, wanted: Shape) -> str | None:
    """How to bring the target into shape, if that keeps each value with its own example."""
    has, needs = ([n for n in shape if n != 1] for shape in (target.shape, wanted))
    if has == needs or (target.numel() == math.prod(wanted) and 1 in (len(has), len(needs))):
        return f"Reshape the target: target.reshape({', '.join(map(str, wanted)) or '()'})."
    if target.ndim == 2 and target.shape[::-1] == wanted:
        return "Transpose the target: target.t()."
    return None


def _mismatch(name: str, input: Tensor, target: Tensor, wanted: Shape, fix: str) -> ShapeError:
    return ShapeError(
        f"{name} got an input of shape {tuple(input.shape)} and a target of shape "
        f"{tuple(target.shape)}, where it needs {tuple(wanted)}. {fix}"
    )
