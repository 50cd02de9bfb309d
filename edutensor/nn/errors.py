"""The checks of layers and losses, and their wording: what happened, why, and one fix."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from edutensor.core import dtypes
from edutensor.core.array import Shape
from edutensor.core.errors import describe, left_behind, place, to_tensor
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.errors import check_floating


class ShapeError(ValueError, RuntimeError):
    """For a size that does not fit, PyTorch raises one class or the other, layer by layer."""


class AssertedShapeError(ShapeError, AssertionError):
    """For a size that PyTorch checks with an assertion."""


def check_tensors(name: str, **tensors: object) -> None:
    """The arguments are tensors or None, and on one device."""
    first: Tensor | None = None
    for role, x in tensors.items():
        if x is None and role not in ("input", "target", "query", "key", "value"):
            continue
        if not isinstance(x, Tensor):
            raise TypeError(
                f"The {role} of {name} must be a tensor, not {describe(x)}. {to_tensor(x)}"
            )
        if first is None:
            first = x
        elif x.device is not first.device:
            raise _two_devices(name, role, tensors)


def check_floats(name: str, input: Tensor, **others: Tensor | None) -> None:
    """`check_tensors`, for an input that must hold floats."""
    check_tensors(name, input=input, **others)
    check_floating(name, input)


def _two_devices(name: str, other_role: str, tensors: dict[str, Any]) -> RuntimeError:
    (role, x), *rest = [pair for pair in tensors.items() if isinstance(pair[1], Tensor)]
    other = tensors[other_role]
    others_agree = all(each.device is other.device for _, each in rest)
    if others_agree and other_role != "target" and other.device.type != "cpu":
        fix = f"{role} = {role}.to('{other.device}')"
    else:
        fix = f"{other_role} = {other_role}.to('{x.device}')"
        if other_role != "target" and role != "query":
            owner, variable = ("loss", "loss_fn") if "target" in tensors else ("layer", "model")
            fix += f". For a {owner}'s own tensors, {variable}.to('{x.device}') moves them in place"
    fix = left_behind(**{role: x, other_role: other}) or (
        f"Tensor.to returns a new tensor, so keep its result: {fix}."
    )
    if other.device._is_replaced and isinstance(other, Parameter):
        fix += f" For a layer's own tensors, model.to('{other.device}') moves them in place."
    return RuntimeError(
        f"{name} needs its tensors on the same device, but the {role} is on {place(x)} and the "
        f"{other_role} is on {place(other)}. {fix}"
    )


def check_alike(name: str, **tensors: Tensor | None) -> None:
    """The arguments are tensors on one device, and have the dtype of the first."""
    check_tensors(name, **tensors)
    first, *others = tensors.values()
    for x in others:
        if x is not None and first is not None and x.dtype is not first.dtype:
            raise _two_dtypes(name, {role: x for role, x in tensors.items() if x is not None})


def _two_dtypes(name: str, tensors: dict[str, Tensor]) -> RuntimeError:
    """The data gives way to what a layer has learned. Anything else gives way to the data."""
    (role, x), *rest = tensors.items()
    other_role, other = next(pair for pair in rest if pair[1].dtype is not x.dtype)
    is_learned = isinstance(other, Parameter) or other_role.startswith("running_")
    is_from_numpy = x.dtype is dtypes.float64 and not x.requires_grad
    others_agree = all(each.dtype is other.dtype for _, each in rest)
    culprit, dtype = other_role, x.dtype
    if other.dtype.is_floating_point and (
        not x.dtype.is_floating_point or (others_agree and (is_learned or is_from_numpy))
    ):
        culprit, dtype = role, other.dtype
    fix = f"Convert the {culprit}: {culprit}.to('{dtype.name}')"
    fix += f", which is {culprit}.float()" * (dtype is dtypes.float32)
    if culprit == other_role and is_learned:
        fix = f"Convert the whole model: model.to('{dtype.name}')"
    is_double = dtypes.float64 in (x.dtype, other.dtype)
    return RuntimeError(
        f"{name} needs tensors of one dtype, but the {role} is {x.dtype.name} and the "
        f"{other_role} is {other.dtype.name}. "
        + "numpy defaults to float64, and edutensor to float32. " * is_double
        + f"{fix}."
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
    flat = math.prod(x.shape[1:])
    if x.ndim > 2 and flat == wanted:
        fix = "Flatten each example first: input.flatten(1), or nn.Flatten()."
    elif x.ndim == 4:
        fix = f"If these are images, put nn.Flatten() first, and give the layer in_features={flat}."
    elif x.ndim == 1 and wanted == 1:
        fix = "If these are examples of one feature each, make them a column: input.unsqueeze(1)."
    elif given == len(weight) and not isinstance(weight, Parameter):
        fix = "The weight is (out_features, in_features): pass weight.T."
    elif x.shape[-2:-1] == (wanted,):
        fix += " If the last two axes are swapped, use input.mT."
    return RuntimeError(
        f"An input of shape {tuple(x.shape)} and a weight of shape {tuple(weight.shape)} cannot be "
        f"multiplied: the input has {given} features and the layer takes {wanted}, and these must "
        f"agree. {fix}"
    )


def last_axis_to(axis: int, input: Tensor) -> str:
    """The code that moves the input's last axis to another place."""
    return f"input.permute{(*range(axis), input.ndim - 1, *range(axis, input.ndim - 1))}"


def check_filters(images: Tensor, weight: Tensor, groups: int) -> None:
    if weight.ndim != 4 or 0 in weight.shape or groups < 1 or len(weight) % groups:
        raise RuntimeError(
            f"The weight of conv2d is (out_channels, in_channels / groups, rows, columns), with "
            f"out_channels a multiple of groups={groups}, not {tuple(weight.shape)}."
        )
    given, wanted = images.shape[-3], weight.shape[1] * groups
    if given != wanted:
        fix = f"Give the layer in_channels={given}, or check the layer before it."
        if images.ndim == 3 and wanted == 1 and images.shape[-1] != 1:
            fix = "If this is a batch of grey images, add their channel: input.unsqueeze(1)."
        elif images.shape[-1] == wanted:
            fix = f"If the channels come last, move them: {last_axis_to(images.ndim - 3, images)}."
        raise RuntimeError(
            f"An input of shape {tuple(images.shape)} has {given} channels, but a weight of shape "
            f"{tuple(weight.shape)} takes {wanted}, and these must agree. {fix}"
        )


def check_channels(input: Tensor, per_channel: Tensor | None) -> None:
    check_tensors("batch_norm", input=input)
    if input.ndim < 2:
        raise ShapeError(f"batch_norm takes (n, channels, ...), not shape {tuple(input.shape)}.")
    if isinstance(per_channel, Tensor) and per_channel.numel() != input.shape[1]:
        fix = f"Give it num_features={input.shape[1]}."
        if input.shape[-1] == per_channel.numel():
            fix = f"If the channels come last, move them: {last_axis_to(1, input)}."
        raise ShapeError(
            f"An input of shape {tuple(input.shape)} has {input.shape[1]} channels, along axis 1, "
            f"but batch_norm has {per_channel.numel()}. {fix}"
        )
