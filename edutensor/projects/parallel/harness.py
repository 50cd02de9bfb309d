"""The stages of the project, and what their checks share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.projects.stages import Code, Stages, agrees

stages = Stages("collectives", "data_parallel", "pipeline", "sharding")


def record_call(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case), et.record(values=False) as recording:
        result = function(*args)
    for wait in (event for event in recording.events if event.kind == "sync"):
        raise AssertionError(
            f"{case}, the host waits for {wait.device} at `{wait.source.text}`, and meanwhile "
            "queues nothing for the others. Move tensors with `send`, and keep backward on "
            "one device."
        )
    return result, recording


def require_tensors(case: str, found: Any, expected: Sequence[Tensor], hint: str = "") -> None:
    is_complete = isinstance(found, list | tuple) and len(found) == len(expected)
    require(is_complete, f"{case}, it should return a list of {len(expected)} tensors.")
    for number, (x, truth) in enumerate(zip(found, expected, strict=True)):
        what = f"{case}, result {number}"
        agrees(what, x, truth, hint)
        require(x.device is truth.device, f"{what} should be on {truth.device}, not {x.device}.")


def require_gradients(
    code: Code, case: str, modules: Sequence[Any], model: Any, x: Tensor, y: Tensor
) -> None:
    truths = et.autograd.grad(code.row_losses(model(x), y).mean(), list(model.parameters()))
    for module in modules:
        for (name, p), truth in zip(module.named_parameters(), truths, strict=True):
            require(p.grad is not None, f"{case}, {name} on {p.device} has no .grad.")
            hint = (
                "Every row counts the same, so divide each part's sum by the rows of the whole "
                "batch. And clear the old gradients. `parameters()` can be looped over only once."
            )
            agrees(f"{case}, the gradient of {name} on {p.device}", p.grad, truth, hint, 2e-5)
