"""The check of stage 7, on 8-bit weights."""

from __future__ import annotations

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import expect, number_from, returned, tensor_from
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    OVERFLOW,
    bytes_kept,
    lowered,
    random_tensor,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.stages import Code, agrees
from edutensor.projects.trials import require_budget


@stages.stage(7, ours.quantized, ours.perplexity)
def eight_bits(code: Code) -> str:
    """Stage 7: `Quantized`, `quantized` and `perplexity`."""
    weight = random_tensor(64, 96) * et.linspace(0, 3, 96, device=DEVICE) ** 2 + 1
    case, one = "For a weight of (64, 96)", et.ones((), device=DEVICE, requires_grad=True)
    small, recording = record_call(case, lambda: code.Quantized(weight * one))
    held, budget = bytes_kept(recording), 96 * (64 + 8)
    restored = tensor_from("times", small.times(et.eye(64, device=DEVICE)))
    require_budget(
        0 < held <= budget,
        f"{case}, it keeps {held:,} bytes, and the budget is {budget:,}. Store the levels as "
        "uint8, and detach the weight first, or the graph keeps it alive.",
    )
    hint = "Join the products of the columns along the last axis."
    expect(f"{case} and x of (64, 64), the product's shape", restored.shape, (64, 96), hint=hint)
    require(
        not restored.isnan().any(),
        "A column that is constant gives NaN. Its range is 0: do not divide by that.",
    )
    errors = (restored - weight).abs().amax(0) / ((weight.amax(0) - weight.amin(0)) / 255 + 1e-4)
    require(
        errors.max() <= 0.52,
        f"In column {errors.argmax().item()} a weight is off by {errors.max().item():.2f} "
        "levels, and the limit is half a level. Each column has its own range. A cast "
        "drops the fraction, so round first.",
    )
    x, before = random_tensor(2, 1, 64), et.memory_stats(DEVICE).allocated
    product, recording = record_call("For x of (2, 1, 64)", small.times, x)
    agrees("For x of (2, 1, 64), the product", product, x @ restored, tolerance=1e-2)
    peak = max(e.allocated for e in recording.events if e.kind == "alloc") - before
    require_budget(
        peak <= 64 * 96 * 2,
        f"For x of (2, 1, 64), times needs {peak:,} bytes at its peak, and the budget is "
        f"{64 * 96 * 2:,}. Convert fewer columns at a time: temporaries count too.",
    )
    sample = [5, 9, 120, 33, 7]
    shifted = "The scores at a position predict the token after it, so the mean has 4 terms here."
    for case, model, hint in (
        (f"For {sample}", small_model(code), shifted),
        ("With scores near -120", lowered(small_model(code)), OVERFLOW),
    ):
        with tried(case):
            found = number_from("perplexity", code.perplexity(model, list(sample)))
        agrees(f"{case}, the perplexity", found, ours.perplexity(code, model, sample), hint, 1e-3)
    embeddings = 'The embeddings stay tensors. Quantize only names that start with "h.".'
    with tried("In quantized", {"'Quantized' object has no attribute 'shape'": embeddings}):
        result = returned("quantized", code.quantized(model), code.Model, "a Model")
    require(result.heads == model.heads, "The new Model should have as many heads as the old one.")
    weights = result.weights
    is_unchanged = all(map(et.is_tensor, model.weights.values()))
    require(is_unchanged, "quantized changes the model that it is given.")
    for name in model.weights:
        is_wanted = ".c_" in name and name.endswith("weight")
        require(
            isinstance(weights.get(name), code.Quantized if is_wanted else Tensor),
            f'"{name}" should be {"Quantized" if is_wanted else "left as it is"}.',
        )
    return (
        f"It keeps {held:,} bytes instead of {weight.numel() * 4:,}, and no weight is off by more "
        "than half a level."
    )
