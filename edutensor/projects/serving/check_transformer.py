"""The checks of stages 1 to 3, on the transformer."""

from __future__ import annotations

import edutensor as et
from edutensor.course.checking import require, tried
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    compare,
    matmul_flops,
    random_tensor,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.stages import Code, agrees


@stages.stage(1, ours.attention, ours.causal)
def attention(code: Code) -> str:
    """Stage 1: `attention` and `causal`."""
    for new, known in ((3, 3), (1, 4), (2, 5)):
        case, hint = f"For {new} new of {known} known", "The last query sees every key."
        mask = compare(code, "causal", case, new, known, DEVICE, hint=hint)
        is_placed = mask.dtype is et.bool and mask.device is et.device(DEVICE)
        require(is_placed, "The mask should be bool, on the device that is given.")
    inputs = random_tensor(2, 3, 2, 4), random_tensor(2, 3, 5, 4), random_tensor(2, 3, 5, 4)
    hint = "Divide by sqrt(d), and take the softmax along the keys."
    compare(code, "attention", "With every key allowed", *inputs, mask | True, hint=hint)
    hint = (
        "A key that is not allowed must get a weight of 0, so its score is -inf before the softmax."
    )
    compare(code, "attention", "With a causal mask", *inputs, mask, hint=hint)
    return "Each query gets a weighted mean of the values that it may see."


@stages.stage(2, ours.self_attention)
def heads(code: Code) -> str:
    """Stage 2: `self_attention`."""
    model, x = small_model(code), random_tensor(3, 5, 16)
    case, mask = "For 2 heads and no cache", ours.causal(code, 5, 5, DEVICE)
    hint = (
        "Reshape so that the last axis is cut into heads, and only then move the heads before the "
        "positions."
    )
    whole = compare(code, "self_attention", case, model, 1, x, mask, hint=hint)
    kept = code.Cache(model, 3, 5)
    for start, end in ((0, 3), (3, 5)):
        mask = ours.causal(code, end - start, end, DEVICE)
        with tried("With a cache"):
            part = code.self_attention(model, 1, x[:, start:end], mask, kept)
    hint = "Attend to the keys and values that `append` returns."
    agrees("With a cache, the last two positions", part, whole[:, 3:], hint, 1e-3)
    return "The heads are just one more batch axis."


@stages.stage(3, ours.layer_norm, ours.gelu, ours.forward)
def whole_model(code: Code) -> str:
    """Stage 3: `layer_norm`, `gelu` and `forward`."""
    x, weight, bias = random_tensor(2, 3, 4) / 100, random_tensor(4), random_tensor(4)
    hint = "`var` divides by n - 1, unless it is given correction=0. The 1e-5 goes under the root."
    compare(code, "layer_norm", "For shape (2, 3, 4)", x, weight, bias, hint=hint)
    compare(code, "gelu", "For shape (9,)", 2 * random_tensor(9))
    model, tokens = small_model(code), et.randint(200, (2, 6), device=DEVICE)
    inputs = model, tokens, et.arange(3, 9, device=DEVICE), ours.causal(code, 6, 6, DEVICE)
    hint = "A norm goes on the way into each branch, and not on x itself."
    scores = compare(code, "forward", "For positions 3 to 8", *inputs, hint=hint)
    require(scores.requires_grad, "The scores have no graph, so the model could not be trained.")
    compare(code, "forward", "With last_only", *inputs, last_only=True)
    costs = [
        matmul_flops(record_call("", function, *inputs, None, True)[1])
        for function in (code.forward, lambda *x: ours.forward(code, *x))
    ]
    require(
        costs[0] <= costs[1],
        f"With last_only the values are right, but they take {costs[0]:,} FLOPs, and the "
        f"budget is {costs[1]:,}. Cut x before the last product.",
    )
    kept = code.Cache(model, 2, 6)
    code.forward(*inputs, kept)
    require(sorted(kept.pairs) == [0, 1], "forward should hand the cache on to each block.")
    return "That is all of GPT-2."
