"""The wording of autograd's errors: what happened, why, and one fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edutensor.arrays.array import Array
    from edutensor.arrays.dtypes import DType
    from edutensor.arrays.strides import Shape
    from edutensor.autograd.graph import Node, Slot
    from edutensor.events.position import Position
    from edutensor.tensors.core import Tensor


def describe(x: Any) -> str:
    """A tensor, an array or a slot in a few words, or else the type of something."""
    if not all(hasattr(x, field) for field in ("shape", "device")) or not hasattr(x.dtype, "numpy"):
        kind = type(x)
        name = f"{kind.__module__}.Tensor" if kind.__name__ == "Tensor" else kind.__name__
        name = "numpy array" if name == "ndarray" else name
        return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"
    return f"{x.dtype.name} of shape {tuple(x.shape)} on {place(x)}"


def place(x: Tensor | Array) -> str:
    """A tensor's device, told apart from a later one of the same name."""
    return f"an older {x.device}" if x.device._is_replaced else str(x.device)


def left_behind(**tensors: Tensor) -> str:
    """The advice for the first tensor whose device has been replaced, if there is one."""
    for name, x in tensors.items():
        if x.device._is_replaced:
            return (
                f"The name {x.device._prefix!r} was registered again, and tensors from before stayed "
                f"on the older device. Make them again, or move each: {name} = {name}.to("
                f"'{x.device}')."
            )
    return ""


def two_devices(name: str, tensors: Sequence[Tensor]) -> RuntimeError:
    places = [f"operand {n} is {describe(x)}" for n, x in enumerate(tensors, 1)]
    target = next((str(x.device) for x in tensors if x.device.type != "cpu"), "cpu")
    fix = left_behind(x=max(tensors, key=lambda x: x.device._is_replaced)) or (
        "Nothing moves by itself. Tensor.to returns a new tensor, so keep that: "
        f"x = x.to({target!r})."
    )
    return RuntimeError(
        f"{name} needs its tensors on the same device, but {' and '.join(places)}. {fix}"
    )


def no_gradient(tensor: Tensor, purpose: str) -> RuntimeError:
    start = (
        f"{purpose} needs a tensor that requires grad, and this one ({describe(tensor)}) does not"
    )
    if cut := tensor._cut:
        return RuntimeError(
            f"{start}: the graph was cut by {cut.reason} at {cut.source}. No gradient passes "
            "that point, so compute the loss from the values before it."
        )
    return RuntimeError(
        f"{start}: no input asked for a gradient. Make the inputs with requires_grad=True."
    )


def integer_gradient(dtype: DType) -> RuntimeError:
    return RuntimeError(
        f"A tensor of {dtype.name} cannot require a gradient, since its values cannot change by a "
        "little. Use floats: write 1.0 for 1, or pass dtype=float32."
    )


def not_a_leaf(node: Node) -> RuntimeError:
    return RuntimeError(
        f"requires_grad can be switched off only on a leaf, and this tensor was made by {node.op} "
        f"at {node.source}. Use .detach() for the same values without a history."
    )


def not_retained(node: Node) -> str:
    return (
        f"This tensor was made by {node.op} at {node.source}, so it is not a leaf, and its .grad "
        "stays None. Read the .grad of the leaf that it came from, or call retain_grad() first."
    )


def cannot_replace(old: Array, new: Array) -> RuntimeError:
    return RuntimeError(
        f"A tensor that requires grad cannot turn from {describe(old)} into {describe(new)}: its "
        "gradient would no longer fit. Use .detach() first."
    )


def not_a_scalar(shape: Shape) -> RuntimeError:
    return RuntimeError(
        f"backward() starts from one number, but this tensor has shape {shape}. Reduce it first, "
        "with .sum() or .mean(), or pass a gradient of that shape."
    )


def unused_input(position: int) -> RuntimeError:
    return RuntimeError(
        f"Input {position} was not used to compute the outputs, so it has no gradient. "
        "Pass allow_unused=True to get None for it."
    )


def backward_twice(node: Node, first: Position) -> RuntimeError:
    return RuntimeError(
        f"This is a second backward through {node.op}, from {node.source}. The first, at {first}, "
        "released the values that it had saved. Recompute the forward pass before each backward. "
        "If you do need this same graph twice, pass retain_graph=True to the first."
    )


def changed_in_place(node: Node, array: Array) -> RuntimeError:
    where = array.storage._changed_at
    change = f"an in-place operation at {where}" if where else "a write through shared memory"
    return RuntimeError(
        f"{node.op}, at {node.source}, saved a tensor ({describe(array)}) for backward, but it was "
        f"modified by {change}. The gradient would be "
        "wrong. Make that change after backward, or out of place: x = x + y, not x += y."
    )


def function_changed_input(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name}.forward changed an input in place, and that input requires grad. "
        "Change a copy, from .clone()."
    )


def gradient_count(node: Node, count: int) -> RuntimeError:
    return RuntimeError(
        f"{node.op}.backward returned {count} gradient(s), but forward took {len(node.edges)} "
        "argument(s). Return one for each, with None for those that need none."
    )


def bad_gradient(node: Node, position: int, slot: Slot, grad: object) -> RuntimeError:
    return RuntimeError(
        f"The backward of {node.op}, from {node.source}, returned {describe(grad)} for argument "
        f"{position}, which is {describe(slot)}. A gradient is a tensor with the shape and device "
        "of its input. Check the order of the results, and look for a missing transpose."
    )


def fits(wanted: Slot | Array, given: object, dtype_too: bool = True) -> bool:
    fields = ("shape", "device", "dtype") if dtype_too else ("shape", "device")
    return all(getattr(given, field, None) == getattr(wanted, field) for field in fields)


def check_seed(slot: Slot, seed: object) -> None:
    if not fits(slot, seed, dtype_too=False):
        raise RuntimeError(
            f"The output is {describe(slot)}, but the gradient given for it is {describe(seed)}. "
            "Give a tensor of the same shape, on the same device."
        )


def check_hook_result(slot: Slot, result: object) -> None:
    if not fits(slot, result):
        raise RuntimeError(
            f"A hook turned a gradient that is {describe(slot)} into {describe(result)}. "
            "Return a tensor like the one that came in, or None."
        )


def check_assigned_gradient(array: Array, gradient: object) -> None:
    if not fits(array, gradient):
        raise RuntimeError(
            f"The .grad of a tensor that is {describe(array)} cannot be {describe(gradient)}. "
            "Assign a tensor that matches it, or None."
        )


def no_longer_fits(slot: Slot, now: Array) -> RuntimeError:
    return RuntimeError(
        f"A tensor was {describe(slot)} in the forward pass, but it or its .grad is now "
        f"{describe(now)}. Convert the model first, then set .grad to None and run "
        "the forward pass again."
    )


def check_rule_names(op: str, parameters: Sequence[str], needs: dict[str, tuple[str, ...]]) -> None:
    """An `Op` ties rules to arguments by name, so a slip would silently lose a gradient."""
    for rule, names in needs.items():
        if rule not in parameters:
            raise TypeError(
                f"{op} has a rule for `{rule}`, but its forward takes {', '.join(parameters)}. "
                "Name each rule after one of those."
            )
        if unknown := set(names) - {*parameters, "out", "source", "position"}:
            raise TypeError(
                f"The rule of {op} for `{rule}` asks for `{min(unknown)}`. A rule takes the "
                f"gradient first, then any of {', '.join(parameters)}, out, source and position."
            )
