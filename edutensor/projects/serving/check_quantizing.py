"""The check of stage 7, on 8-bit weights."""

from __future__ import annotations

import math

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require
from edutensor.course.comparing import number_from, returned, tensor_from
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    bytes_kept,
    random_tensor,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.stages import Code, agrees


@stages.stage(7, ours.quantized, ours.perplexity)
def eight_bits(code: Code) -> str:
    """Stage 7: `Quantized`, `quantized` and `perplexity`."""
    weight = random_tensor(64, 96) * et.linspace(0, 3, 96, device=DEVICE) ** 2 + 1
    case = "For a weight of (64, 96)"
    small, recording = record_call(case, lambda: code.Quantized(weight.clone()))
    held, budget = bytes_kept(recording), 96 * (64 + 8)
    restored = tensor_from("times", small.times(et.eye(64, device=DEVICE)))
    require(
        0 < held <= budget,
        f"Its tensors take {held:,} bytes, and the budget is {budget:,}. Levels are uint8.",
    )
    agrees("The shape of eye(64) times it", restored.shape, weight.shape)
    require(
        not restored.isnan().any(),
        "A column that is constant gives NaN. Its range is 0: do not divide by that.",
    )
    errors = (restored - weight).abs().amax(0) / ((weight.amax(0) - weight.amin(0)) / 255 + 1e-4)
    require(
        errors.max() <= 0.52,
        f"In column {errors.argmax().item()} a weight is off by {errors.max().item():.2f} "
        "levels, and half a level is the most. Each column has its own range, and a cast "
        "cuts off where you want to round.",
    )
    x, before = random_tensor(2, 1, 64), et.memory_stats(DEVICE).allocated
    product, recording = record_call("For x of (2, 1, 64)", small.times, x)
    agrees("For x of (2, 1, 64), the product", product, x @ restored, tolerance=1e-2)
    peak = max(e.allocated for e in recording.events if e.kind == "alloc") - before
    require(
        peak <= 64 * 96 * 2,
        f"times needs {peak:,} bytes at its peak, and the budget is {64 * 96 * 2:,}. "
        "Convert fewer columns at a time: temporaries count too.",
    )
    model, sample = small_model(code), [5, 9, 120, 33, 7]
    found = math.log(number_from("perplexity", code.perplexity(model, sample)))
    truth = math.log(ours.perplexity(code, model, sample))
    hint = "The scores at a position judge the token after it."
    agrees("The log of the perplexity", found, truth, hint, 1e-3)
    weights = returned("quantized", code.quantized(model), code.Model, "a Model").weights
    is_unchanged = all(map(et.is_tensor, model.weights.values()))
    require(is_unchanged, "quantized changes the model that it is given.")
    for name in model.weights:
        is_wanted = ".c_" in name and name.endswith("weight")
        require(
            isinstance(weights.get(name), code.Quantized if is_wanted else Tensor),
            f'"{name}" should be {"Quantized" if is_wanted else "left as it is"}.',
        )
    return (
        f"{held:,} bytes in place of {weight.numel() * 4:,}, and no weight is off by more than "
        "half a level."
    )
