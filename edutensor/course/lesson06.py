"""The checks of lesson 6: where does my tensor live?"""

from collections.abc import Callable

import numpy as np

import edutensor as et
from edutensor import Tensor, nn
from edutensor.course.checking import exercise, require

__all__ = ["places", "trainable_weight", "transfer_budget", "transfer_count", "works_anywhere"]

_STEPS, _BUDGET = 20, 3


@exercise
def places(x_is_on: str, weight_is_on: str, w_grad_is_on: str) -> str:
    """Where a tensor, a module's weight and a gradient are, after `to`."""
    x, layer = et.ones(4, 3, device="cpu"), nn.Linear(3, 2, device="cpu")
    w = et.ones(2, device="cpu", requires_grad=True)
    x.to("sim:0")
    layer.to("sim:0")
    (w.to("sim:0") ** 2).to("sim:1").sum().backward()
    require(
        et.device(x_is_on) == x.device,
        "`x_is_on`: `Tensor.to` returns a copy, and never changes its tensor. Was the copy kept?",
    )
    require(
        et.device(weight_is_on) == layer.weight.device,
        "`weight_is_on`: A module is not a tensor, and its `to` makes no second module. It changes "
        "the one that you have.",
    )
    require(
        w.grad is not None and et.device(w_grad_is_on) == w.grad.device,
        "`w_grad_is_on`: a gradient is there to be added to w, and two devices never mix in an op.",
    )
    return "A tensor's `to` makes a copy, a module's moves it, and a gradient goes to its tensor."


@exercise
def trainable_weight(new_weight: Callable[[str], Tensor]) -> str:
    """A leaf that wants a gradient, on the device that was asked for."""
    for device in ("sim:0", "sim:1"):
        weight = new_weight(device)
        require(
            weight.device == et.device(device),
            f"{device} was asked for, but the weight is on {weight.device}.",
        )
        require(weight.requires_grad, "The weight is in the right place, but wants no gradient.")
        require(
            weight.is_leaf,
            "`to` is an op, so its result is not a leaf. The gradient passes through it, to a "
            "tensor on the host that nobody kept. Let the leaf itself start out on the device.",
        )
    return "On the CPU that `to` would have done nothing, so this fault shows only on a device."


@exercise
def works_anywhere(with_ones: Callable[[Tensor], Tensor]) -> str:
    """A column of ones, made on the input's own device and in its dtype."""
    for device, dtype in [("sim:0", et.float32), ("sim:1", et.float16), ("cpu", et.int32)]:
        x = et.tensor([[2, 3], [4, 5], [6, 7]], device=device, dtype=dtype)
        with et.record() as recording:
            result = with_ones(x)
        kinds = {event.kind for event in recording.events}
        require(
            et.is_tensor(result) and result.tolist() == [[2, 3, 1], [4, 5, 1], [6, 7, 1]],
            "For [[2, 3], [4, 5], [6, 7]], return [[2, 3, 1], [4, 5, 1], [6, 7, 1]] as a tensor.",
        )
        require(
            "copy" not in kinds,
            f"The values are right, but something was made on the host, or on another device, "
            f"and then sent to {device}. Tell the factory where to make it.",
        )
        require(
            "cast" not in kinds and result.dtype is dtype,
            f"For an x of {dtype.name}, something had to be cast. Make the ones in the same dtype.",
        )
    return "It names no device, so it will run on ones that do not exist yet."


@exercise
def transfer_count(uploads: int, downloads: int) -> str:
    """The copies that the wasteful loop makes in each direction."""
    require(
        uploads == 2 * _STEPS,
        "`uploads`: `to` remembers nothing, so each call in each step is a new copy. `w` is made "
        "on the device, and needs none.",
    )
    require(
        downloads >= _STEPS,
        "`downloads`: a Python float lives on the host. Where does each of `losses` come from?",
    )
    require(
        downloads == _STEPS,
        "`downloads`: that is too many. x and y want no gradient, so none is sent back to them, "
        "and w.grad stays with w.",
    )
    return "That is 60 transfers, and 38 of them carry what the device has been sent before."


@exercise
def transfer_budget(fit: Callable[[Tensor, Tensor, int], list[float]]) -> str:
    """The loop's losses, computed on `sim:0` with at most three transfers."""
    random = np.random.default_rng(6)
    x, y = random.normal(size=(32, 4)), random.normal(size=32)
    w, expected = np.zeros(4), []
    for _ in range(_STEPS):
        error = x @ w - y
        expected.append(np.mean(error**2))
        w -= 0.1 * 2 * x.T @ error / len(x)

    inputs, targets = (et.tensor(each, dtype=et.float32, device="cpu") for each in (x, y))
    with et.record(values=False) as recording:
        losses = fit(inputs, targets, _STEPS)
    require(
        isinstance(losses, list) and [type(loss) for loss in losses] == [float] * _STEPS,
        "Return a list of Python floats, one for each step.",
    )
    require(
        np.allclose(losses, expected, rtol=1e-4),
        "The losses are no longer those of the first loop. Change only where things happen.",
    )
    kernels = [event for event in recording.events if event.kind == "kernel"]
    require(
        sum(event.device == "sim:0" for event in kernels) >= _STEPS
        and not any(event.name == "matmul" and event.device != "sim:0" for event in kernels),
        "That saves transfers by not using the device. The arithmetic must stay on sim:0.",
    )
    copies = [event for event in recording.events if event.kind == "copy"]
    up = sum(event.origin == "cpu" for event in copies)
    cost = f"That takes {len(copies)} transfers, and the budget is {_BUDGET}. Of those,"
    require(
        up < _BUDGET,
        f"{cost} {up} go up, yet the data never changes. Send it once, and keep the result.",
    )
    require(
        len(copies) <= _BUDGET,
        f"{cost} {len(copies) - up} come down. Leave the losses on the device until the loop has "
        "ended, and read them all at once.",
    )
    return "Two copies up and one down, however many steps there are."
