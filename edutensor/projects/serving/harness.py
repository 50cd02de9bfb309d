"""The stages of the project, and what their checks share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import tensor_from
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.models import fresh_weights
from edutensor.projects.stages import Code, Stages, agrees
from edutensor.viz.timeline_view.costs import flops_of

stages = Stages("transformer", "decoding", "quantizing", "searching", "training")
DEVICE = "sim:1"
_ADVICE = {
    "same device": "tensors on two devices meet. Make each new tensor with device=model.device.",
    "out of range for an embedding": (
        "a token or a position is out of range. Padding needs a position of 0 or more."
    ),
}


def small_model(code: Code) -> Any:
    return code.Model(fresh_weights(2, 16, DEVICE, spread=0.6, words=200), 2)


def random_tensor(*shape: int) -> Tensor:
    return et.randn(shape, device=DEVICE)


def compare(code: Code, name: str, case: str, *args: Any, hint: str = "", **options: Any) -> Tensor:
    with tried(case):
        found = tensor_from(name, getattr(code, name)(*args, **options))
    expected = getattr(ours, name)(code, *args, **options)
    agrees(f"{case}, the result of {name}", found, expected, hint, 1e-3)
    return found


def record_call(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case, _ADVICE), et.record(values=False) as recording:
        return function(*args), recording


def matmul_flops(recording: et.Recording) -> int:
    return sum(flops_of(e) for e in recording.events if (e.kind, e.name) == ("kernel", "matmul"))


def bytes_kept(recording: et.Recording) -> int:
    return sum(x.nbytes for x in recording.log.storages if x.born is not None and x.died is None)


def greedy(scores: Tensor) -> Tensor:
    shape = tuple(scores.shape)
    require(len(shape) == 2, f"`choose` takes scores of (batch, words), not {shape}.")
    require(
        not scores.isnan().any(),
        "The scores hold NaN. A query that may see no key at all gives that, so let padding "
        "see itself.",
    )
    return scores.argmax(-1)
