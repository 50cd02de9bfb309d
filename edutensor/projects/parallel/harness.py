"""The stages of the project, and what their checks share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import edutensor as et
from edutensor import Tensor, viz
from edutensor.course.checking import require, tried
from edutensor.projects.parallel.cluster import Task, copies_in
from edutensor.projects.stages import Code, Stages, agrees
from edutensor.projects.trials import offer_picture, require_budget

stages = Stages("collectives", "data_parallel", "pipeline", "sharding")
DIVIDE = "Divide each part's sum of losses by the number of rows in the whole batch."
_ADVICE = {  # The library suggests a plain `.to`, which makes the host wait.
    "Nothing moves by itself": "Its tensors are on two devices. Use the device's own copy of each, "
    "or the tensor that `send` returns."
}


def recorded(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case, _ADVICE), et.record(values=False) as recording:
        offer_picture(case, lambda: viz.timeline(recording))
        return function(*args), recording


def record_call(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    """Record a call in which the host must neither wait for a device nor relay its values."""
    result, recording = recorded(case, function, *args)
    for event in recording.events:
        if event.kind == "sync":
            require_budget(
                False,
                f"{case}, the host waits for {event.device} at `{event.source.text}`, and "
                "meanwhile gives the other devices no work. The host waits when it reads a value, "
                "calls a plain `.to`, or runs backward from one device to another.",
            )
        elif (event.kind, event.name) == ("copy", "download"):
            require_budget(
                False,
                f"{case}, `{event.source.text}` copies from {event.origin} to the host. Send "
                "directly from one device to another.",
            )
    return result, recording


def copies_of_ring(code: Code, length: int, count: int) -> list[Task]:
    """The copies of a reduce_scatter and an all_gather, be they the student's or stand-ins."""
    vectors = [et.zeros(length, device=f"probe:{index}") for index in range(count)]
    return copies_in(recorded("", lambda: code.all_gather(code.reduce_scatter(vectors)))[1])


def require_tensors(case: str, found: Any, expected: Sequence[Tensor], hint: str = "") -> None:
    is_complete = isinstance(found, list | tuple) and len(found) == len(expected)
    require(is_complete, f"{case}, it should return a list of {len(expected)} tensors.")
    for number, (x, truth) in enumerate(zip(found, expected, strict=True)):
        what = f"{case}, result {number}"
        require(isinstance(x, Tensor), f"{what} should be a tensor, not a {type(x).__name__}.")
        agrees(what, x, truth, hint)
        require(x.device is truth.device, f"{what} should be on {truth.device}, not {x.device}.")


def require_gradients(
    code: Code, case: str, modules: Sequence[Any], model: Any, x: Tensor, y: Tensor, hint: str
) -> None:
    truths = et.autograd.grad(code.row_losses(model(x), y).mean(), list(model.parameters()))
    for module in modules:
        for (name, p), truth in zip(module.named_parameters(), truths, strict=True):
            require(p.grad is not None, f"{case}, {name} on {p.device} has no .grad.")
            agrees(f"{case}, the gradient of {name} on {p.device}", p.grad, truth, hint, 2e-5)
