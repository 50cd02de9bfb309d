"""The checks of lesson 6: where does my tensor live?"""

from collections.abc import Callable

import numpy as np

import edutensor as et
from edutensor import Tensor, nn
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import expect, floats_from, predicted, shown, tensor_from

__all__ = ["places", "trainable_weight", "transfer_budget", "transfer_count", "works_anywhere"]

_STEPS, _BUDGET = 20, 3


def _place(answer: object) -> str:
    name = str(answer).strip().lower()
    name = {"sim": "sim:0", "cpu:0": "cpu"}.get(name, name)
    require(name in ("cpu", "sim:0", "sim:1"), f'Write "cpu", "sim:0" or "sim:1", not {answer!r}.')
    return name


@exercise
def places(x_is_on: str, weight_is_on: str, w_grad_is_on: str) -> str:
    """Where a tensor, a module's weight and a gradient are, after `to`."""
    x, layer, w = et.ones(4, 3), nn.Linear(3, 2), et.ones(2, requires_grad=True)
    x.to("sim:0")
    layer.to("sim:0")
    (w_grad,) = et.autograd.grad((w.to("sim:0") ** 2).to("sim:1").sum(), w)
    predicted(
        "x_is_on",
        _place(x_is_on),
        str(x.device),
        ("sim:0", "`Tensor.to` returns a copy, and never changes its tensor. Was the copy kept?"),
        how="x was made on the host, and nothing moves it.",
    )
    predicted(
        "weight_is_on",
        _place(weight_is_on),
        str(layer.weight.device),
        ("cpu", "A module is not a tensor. Its `to` changes the module in place."),
        how="A module's `to` moves its parameters in place.",
    )
    apart = "a gradient is added to w in an update, so it must be on the same device as w."
    elsewhere = ("sim:0", apart), ("sim:1", apart)
    truth = str(w_grad.device if w_grad is not None else None)
    predicted("w_grad_is_on", _place(w_grad_is_on), truth, *elsewhere, how="")
    return "A tensor's `to` makes a copy, a module's moves it, and a gradient goes to its tensor."


@exercise
def trainable_weight(new_weight: Callable[[str], Tensor]) -> str:
    """A leaf that requires a gradient, on the device that was asked for."""
    for device in ("sim:0", "sim:1", "cpu"):
        with tried(f"In `new_weight({device!r})`"), et.record(values=False) as recording:
            weight = tensor_from("new_weight", new_weight(device))
        misplaced = f"{device} was asked for, but the weight is on {weight.device}."
        require(weight.device == et.device(device), misplaced)
        require(weight.requires_grad, "The weight is in the right place, but requires no gradient.")
        if not weight.is_leaf:
            ops = [event for event in recording.events if event.kind == "op" and event.tracked]
            raise AssertionError(
                f"`{ops[-1].function if ops else weight.grad_fn}` is an op, so its result is not a "
                "leaf. The gradient passes through it, to a leaf that your code did not keep. "
                "Make the leaf itself on the device, and return it."
            )
    return "On the host `to` returns the leaf itself, so this bug shows only on another device."


@exercise
def works_anywhere(with_ones: Callable[[Tensor], Tensor]) -> str:
    """A column of ones, made on the input's own device and in its dtype."""
    advice = {
        ".to(": "The tensors are on two devices, and moving one would be a transfer. Tell the "
        "factory to make the ones where x is.",
        ".cpu()": "numpy works only on the host, and going there would be a transfer. Use et.ones "
        "and et.cat.",
    }
    cases = [
        ("sim:0", et.float32, [[2, 3], [4, 5], [6, 7]]),
        ("sim:1", et.float16, [[2, 3, 4, 5], [6, 7, 8, 9]]),
        ("cpu", et.int32, [[5]]),
    ]
    for device, dtype, rows in cases:
        x = et.tensor(rows, device=device, dtype=dtype)
        case = f"For x = {rows}, of {dtype.name} on {device}"
        with tried(case, advice), et.record(values=False) as recording:
            result = tensor_from("with_ones", with_ones(x))
        on_the_left = [[1, *row] for row in rows], "The ones belong on the right."
        expect(f"{case}, the result", result, [[*row, 1] for row in rows], on_the_left)
        require(result.device is x.device, f"{case}, the result is on {result.device}.")
        for event in recording.events:
            require(
                event.kind != "copy",
                f"{case}, the values are right, but something is sent from {event.origin} to "
                f"{event.device}. A tensor made on the host must be copied, so tell the factory "
                "where to make it.",
            )
        for event in recording.events:
            cast = f"{case}, there is a cast from {event.name}. Make the ones in the same dtype."
            require(event.kind != "cast", cast)
        require(result.dtype is dtype, f"{case}, the result is {result.dtype.name}.")
    return "It names no device, so it runs on any device."


@exercise
def transfer_count(uploads: int, downloads: int) -> str:
    """The copies that the wasteful loop makes in each direction."""
    predicted(
        "uploads",
        uploads,
        2 * _STEPS,
        (2, "`to` keeps no cache, so each call in each step makes a new copy."),
        (2 * _STEPS + 1, "`w` is made on the device, and needs no copy."),
        how="Each step sends x and y. `w` is made on the device.",
    )
    predicted(
        "downloads",
        downloads,
        _STEPS,
        (0, "a Python float lives on the host. Where does each of `losses` come from?"),
        (3 * _STEPS, "x and y require no gradient, so none is sent back to them."),
        how="Each `loss.item()` is one. `w.grad` stays with `w`.",
    )
    return "That is 60 transfers, and 38 of them send data that the device has had before."


@exercise
def transfer_budget(fit: Callable[[Tensor, Tensor, int], list[float]]) -> str:
    """The loop's losses, computed on `sim:0` with at most three transfers."""
    random = np.random.default_rng(6)
    for steps, shape in ((_STEPS, (32, 4)), (7, (10, 3))):
        x, y = random.normal(size=shape), random.normal(size=shape[0])
        w, expected = np.zeros(shape[1]), []
        for _ in range(steps):
            error = x @ w - y
            expected.append(np.mean(error**2))
            w -= 0.1 * 2 * x.T @ error / len(x)

        inputs, targets = (et.tensor(each, dtype=et.float32) for each in (x, y))
        case = f"With an x of shape {shape} and steps={steps}"
        with tried(case), et.record(values=False) as recording:
            losses = floats_from("fit", fit(inputs, targets, steps))
        require(
            len(losses) == steps,
            f"{case}, there should be {steps} losses, one for each step, but there are "
            f"{len(losses)}: {shown(losses)}.",
        )
        expect(f"{case}, the list of losses", losses, expected)
        _require_few_transfers(recording, steps)
    return "Two copies up and one down, however many steps there are."


def _require_few_transfers(recording: et.Recording, steps: int) -> None:
    kernels = [event for event in recording.events if event.kind == "kernel"]
    require(
        sum(event.device == "sim:0" for event in kernels) >= steps
        and not any(event.name == "matmul" and event.device != "sim:0" for event in kernels),
        "That saves transfers by not using the device. The arithmetic must stay on sim:0.",
    )
    copies = [event for event in recording.events if event.kind == "copy"]
    up = sum(event.origin == "cpu" for event in copies)
    down = len(copies) - up
    cost = f"The budget is {_BUDGET} transfers, but {up} go up to the device and {down} come down."
    require(up < steps, f"{cost} The data never changes. Send it once, and keep the result.")
    require(
        down < steps,
        f"{cost} Leave the losses on the device until the loop ends, and read them all at once.",
    )
    require(len(copies) <= _BUDGET, f"{cost} `viz.conversions` shows the line of each.")
