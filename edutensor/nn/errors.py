"""The checks of layers and losses, and their wording: what happened, why, and one fix."""

from __future__ import annotations

import math
from collections.abc import Collection

from edutensor.arrays import dtypes
from edutensor.arrays.strides import Shape
from edutensor.autograd.errors import describe
from edutensor.ops.errors import BadIndexError, to_tensor
from edutensor.tensors.core import Tensor


class ShapeError(ValueError, RuntimeError):
    """For a size that does not fit, PyTorch raises one class or the other, layer by layer."""


def check_tensors(name: str, **tensors: object) -> None:
    """The arguments are tensors or None, and on one device."""
    first: tuple[str, Tensor] | None = None
    for role, x in tensors.items():
        if x is None and role not in ("input", "target"):
            continue
        if not isinstance(x, Tensor):
            raise TypeError(
                f"The {role} of {name} must be a tensor, not {describe(x)}. {to_tensor(x)}"
            )
        first = first or (role, x)
        if x.device is not first[1].device:
            raise _two_devices(name, *first, role, x)


def _two_devices(name: str, role: str, x: Tensor, other_role: str, other: Tensor) -> RuntimeError:
    if other_role == "target" or other.device.type == "cpu":
        fix = f"{other_role} = {other_role}.to('{x.device}')"
    else:
        fix = f"{role} = {role}.to('{other.device}')"
    if other_role != "target" and other.device.type == "cpu":
        fix += f". For a layer's own tensors, model.to('{x.device}') moves them all in place"
    return RuntimeError(
        f"{name} needs its tensors on the same device, but the {role} is on {x.device} and the "
        f"{other_role} is on {other.device}. Tensor.to returns a new tensor, so keep its result: "
        f"{fix}."
    )


def check_alike(name: str, input: Tensor, **others: Tensor | None) -> None:
    """The arguments are tensors on one device, and of one dtype."""
    check_tensors(name, input=input, **others)
    for role, x in others.items():
        if x is not None and x.dtype is not input.dtype:
            is_double = dtypes.float64 in (x.dtype, input.dtype)
            raise RuntimeError(
                f"{name} needs tensors of one dtype, but the input is {input.dtype.name} and the "
                f"{role} is {x.dtype.name}. "
                + "numpy defaults to float64, and edutensor to float32. " * is_double
                + f"Convert the input: input.to('{x.dtype.name}')"
                + ", which is input.float()" * (x.dtype is dtypes.float32)
                + "."
            )


def check_shape(name: str, shape: Shape, **tensors: Tensor | None) -> None:
    for role, x in tensors.items():
        if x is not None and x.shape != shape:
            raise ShapeError(
                f"The {role} of {name} must have shape {tuple(shape)}, not {tuple(x.shape)}."
            )


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_probability(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ShapeError(f"{name} is a probability, from 0 to 1, not {value}.")


def wrong_features(x: Tensor, weight: Tensor) -> RuntimeError:
    if weight.ndim != 2 or not x.ndim:
        return RuntimeError(
            f"linear takes an input (..., in_features) and a weight (out_features, in_features), "
            f"not {tuple(x.shape)} and {tuple(weight.shape)}."
        )
    given, wanted = x.shape[-1], weight.shape[1]
    fix = f"Give the layer in_features={given}, or check the layer before it."
    if x.ndim > 2 and x.numel() == wanted * len(x):
        fix = "Flatten each example first: input.flatten(1), or nn.Flatten()."
    return RuntimeError(
        f"An input of shape {tuple(x.shape)} and a weight of shape {tuple(weight.shape)} cannot be "
        f"multiplied: the input has {given} features and the layer takes {wanted}, and these must "
        f"agree. {fix}"
    )


def check_filters(images: Tensor, weight: Tensor, groups: int) -> None:
    if weight.ndim != 4 or 0 in weight.shape or groups < 1 or len(weight) % groups:
        raise RuntimeError(
            f"The weight of conv2d is (out_channels, in_channels / groups, rows, columns), with "
            f"out_channels a multiple of groups={groups}, not {tuple(weight.shape)}."
        )
    given, wanted = images.shape[-3], weight.shape[1] * groups
    if given != wanted:
        fix = f"Give the layer in_channels={given}, or check the layer before it."
        if images.shape[-1] == wanted:
            fix = "If the channels come last, move them: input.permute(0, 3, 1, 2)."
        elif images.ndim == 3 and wanted == 1:
            fix = "If this is a batch of grey images, add their channel: input.unsqueeze(1)."
        raise RuntimeError(
            f"An input of shape {tuple(images.shape)} has {given} channels, but a weight of shape "
            f"{tuple(weight.shape)} takes {wanted}, and these must agree. {fix}"
        )


def check_channels(input: Tensor, per_channel: Tensor | None) -> None:
    check_tensors("batch_norm", input=input)
    if input.ndim < 2:
        raise ShapeError(f"batch_norm takes (n, channels, ...), not shape {tuple(input.shape)}.")
    if isinstance(per_channel, Tensor) and per_channel.numel() != input.shape[1]:
        raise ShapeError(
            f"An input of shape {tuple(input.shape)} has {input.shape[1]} channels, along axis 1, "
            f"but batch_norm has {per_channel.numel()}. Give it num_features={input.shape[1]}."
        )


def bad_label(label: int, classes: int) -> BadIndexError:
    return BadIndexError(
        f"Target {label} is out of bounds: there are {classes} classes, so labels go from 0 to "
        f"{classes - 1}. Count the labels from 0, and give the model one output for each class."
    )


def mismatched_targets(name: str, input: Tensor, target: Tensor, wanted: Shape) -> ShapeError:
    fix = "Give one target for each prediction."
    if target.numel() == math.prod(wanted):
        fix = f"Reshape the target: target.reshape{tuple(wanted) if wanted else '(())'}."
    return ShapeError(
        f"{name} got an input of shape {tuple(input.shape)} and a target of shape "
        f"{tuple(target.shape)}, where it needs {tuple(wanted)}. Broadcasting would compare "
        f"predictions with other examples' targets. {fix}"
    )
