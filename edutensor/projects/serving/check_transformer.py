"""The checks of stages 1 to 3, on the transformer."""

from __future__ import annotations

import edutensor as et
from edutensor.course.checking import require, tried
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    OVERFLOW,
    compare,
    matmul_flops,
    random_tensor,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.stages import Code, agrees
from edutensor.projects.trials import require_budget


@stages.stage(1, ours.attention, ours.causal)
def attention(code: Code) -> str:
    """Stage 1: `attention` and `causal`."""
    for new, known in ((3, 3), (1, 4), (2, 5)):
        case = f"For causal({new}, {known}, device)"
        hint = (
            f"Here 1 stands for True. The first query is at position {known - new}, and each query "
            "sees its own position and the earlier ones."
        )
        mask = compare(code, "causal", case, new, known, DEVICE, hint=hint)
        require(mask.dtype is et.bool, f"{case}, the mask should be bool, not {mask.dtype.name}.")
    inputs = random_tensor(4, 3, 2, 6), random_tensor(4, 3, 5, 6), random_tensor(4, 3, 5, 6)
    hint = (
        "Divide by sqrt(d), hide only the keys where `allowed` is False, and take the softmax "
        "along the keys, which are the last axis."
    )
    compare(code, "attention", "With every key allowed", *inputs, mask | True, hint=hint)
    # Whole numbers and a d of 4 make these scores exact, in whichever order they are computed.
    query = et.tensor([[[[2.0, 0, 0, 0], [-2.0, 0, 0, 0]]]], device=DEVICE)
    key = et.arange(5.0, device=DEVICE)[:, None].expand(1, 1, 5, 4)
    extreme = query, key + 30000, random_tensor(1, 1, 5, 4)
    case = "With scores near 30,000 for one query and -30,000 for the other"
    compare(code, "attention", case, *extreme, mask | True, hint=OVERFLOW)
    hint = "A key that is not allowed must get a weight of 0. Set its score to -inf before softmax."
    compare(code, "attention", "With a causal mask", *inputs, mask, hint=hint)
    own = (random_tensor(4, 1, 2, 5) > 0) | (et.arange(5, device=DEVICE) == 2)
    compare(code, "attention", "With a different mask for each text", *inputs, own, hint=hint)
    case = "With a causal mask and scores near -30,000"
    hint = "No fixed number is low enough for every input. Set a hidden key's score to -inf."
    compare(code, "attention", case, -query.abs(), *extreme[1:], mask, hint=hint)
    case = "With a hidden key whose score is 30,000 above the others"
    towering = key + 30000 * (key == 4)
    compare(code, "attention", case, query, towering, extreme[2], mask, hint=hint)
    return "Each query gets a weighted mean of the values that it may see."


@stages.stage(2, ours.self_attention)
def heads(code: Code) -> str:
    """Stage 2: `self_attention`."""
    model, x = code.Model(small_model(code).weights, 4), random_tensor(3, 5, 16)
    wide = small_model(code)
    case, mask = "For 2 heads and no cache", ours.causal(code, 5, 5, DEVICE)
    hint = (
        "Reshape so that the last axis is cut into heads, and only then move the heads before the "
        "positions. After attention, undo both steps in reverse order, and apply c_proj."
    )
    compare(code, "self_attention", case, wide, 0, x, mask, hint=hint)
    hint = "Use `model.heads`, and the weights of block number `layer`."
    case = "For 4 heads and no cache in layer 1"
    whole = compare(code, "self_attention", case, model, 1, x, mask, hint=hint)
    kept = code.Cache(model, 3, 5)
    for start, end in ((0, 3), (3, 5)):
        mask = ours.causal(code, end - start, end, DEVICE)
        with tried("With a cache"):
            part = code.self_attention(model, 1, x[:, start:end], mask, kept)
    hint = "Attend to the keys and values that `append` returns."
    agrees("With a cache, the last two positions", part, whole[:, 3:], hint, 1e-3)
    require(list(kept.pairs) == [1], "With a cache, it should append to the layer that is given.")
    return "All the heads run in one call of attention."


@stages.stage(3, ours.layer_norm, ours.gelu, ours.forward)
def whole_model(code: Code) -> str:
    """Stage 3: `layer_norm`, `gelu` and `forward`."""
    x, weight, bias = random_tensor(2, 3, 4) / 100, random_tensor(4), random_tensor(4)
    hint = "`var` divides by n - 1, unless it is given correction=0. The 1e-5 goes under the root."
    compare(code, "layer_norm", "For shape (2, 3, 4)", x, weight, bias, hint=hint)
    compare(code, "gelu", "For shape (9,)", et.linspace(-4, 4, 9, device=DEVICE))
    large, hint = et.tensor([-30.0, 30.0], device=DEVICE), "exp overflows here. Use `tanh`."
    compare(code, "gelu", "For -30 and 30", large, hint=hint)
    model, tokens = small_model(code), et.randint(200, (2, 6), device=DEVICE)
    inputs = model, tokens, et.arange(3, 9, device=DEVICE), ours.causal(code, 6, 6, DEVICE)
    hint = (
        "Compare with the outline. ln_1, ln_2 and ln_f are three different parts, and a block adds "
        "each of its two results to the x from before the norm."
    )
    scores = compare(code, "forward", "For positions 3 to 8", *inputs, hint=hint)
    require(scores.requires_grad, "The scores have no graph, so the model could not be trained.")
    own, case = et.randint(24, (2, 6), device=DEVICE), "With different positions for each text"
    compare(code, "forward", case, model, tokens, own, inputs[3] | True)
    compare(code, "forward", "With last_only", *inputs, last_only=True)
    costs = [
        matmul_flops(record_call("", function, *inputs, None, True)[1])
        for function in (code.forward, lambda *x: ours.forward(code, *x))
    ]
    require_budget(
        costs[0] <= costs[1],
        f"With last_only, the values are right, but they take {costs[0]:,} FLOPs, and the "
        f"budget is {costs[1]:,}. Cut x before the last product.",
    )
    kept = code.Cache(model, 2, 6)
    code.forward(*inputs, kept)
    require(sorted(kept.pairs) == [0, 1], "forward should pass the cache to each block.")
    return "Your forward pass computes the same scores as GPT-2's."
