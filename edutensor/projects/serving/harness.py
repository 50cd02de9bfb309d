"""The stages of the project, and what their checks share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import edutensor as et
from edutensor import Tensor, viz
from edutensor.course.checking import require, tried
from edutensor.course.comparing import tensor_from
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.models import fresh_weights
from edutensor.projects.stages import Code, Stages, agrees
from edutensor.projects.trials import offer_picture
from edutensor.viz.timeline_view.costs import flops_of

stages = Stages("transformer", "decoding", "quantizing", "searching", "training")
DEVICE = "sim:1"
OVERFLOW = (
    "exp overflows, or gives 0 for every term. Use `softmax` or `log_softmax`, which subtract each "
    "row's largest score first."
)
_ADVICE = {
    "same device": "tensors are on two devices. Give each new tensor its inputs' `device=`.",
    "out of range for an embedding": (
        "a token or a position is out of range. Padding needs a position of 0 or more."
    ),
}


def small_model(code: Code) -> Any:
    return code.Model(fresh_weights(2, 16, DEVICE, spread=0.6, words=200), 2)


def lowered(model: Any) -> Any:
    """The model with 120 taken off every score. GPT-2's are that low, and their exp is 0."""
    with et.no_grad():
        model.weights["wte.weight"][:, 0] = 1
        model.weights["ln_f.weight"][0], model.weights["ln_f.bias"][0] = 0, -120
    return model


def random_tensor(*shape: int) -> Tensor:
    return et.randn(shape, device=DEVICE)


def compare(code: Code, name: str, case: str, *args: Any, hint: str = "", **options: Any) -> Tensor:
    """Call a function of the student's, and compare its result with the stand-in's."""
    expected = getattr(ours, name)(code, *args, **options)
    before = [(x, x.clone()) for x in args if isinstance(x, Tensor)]
    with tried(case, _ADVICE), et.record(values=False) as recording:
        offer_picture(case, lambda: viz.graph(recording))
        found = tensor_from(name, getattr(code, name)(*args, **options))
    agrees(f"{case}, the result of {name}", found, expected, hint, 1e-3)
    require(
        found.device is expected.device,
        f"{case}, the result of {name} should be on {expected.device}, not on {found.device}.",
    )
    require(
        all(et.equal(x, old) for x, old in before),
        f"{case}, {name} changes its argument. `a -= b` writes into `a`, and `a = a - b` does not.",
    )
    return found


def record_call(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case, _ADVICE), et.record(values=False) as recording:
        offer_picture(case, lambda: viz.memory(recording))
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
        "The scores hold NaN. Softmax gives that for a query that may see no key, so let "
        "padding see itself.",
    )
    return scores.argmax(-1)
