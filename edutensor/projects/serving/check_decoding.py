"""The checks of stages 4 to 6 and 8, on generating text."""

from __future__ import annotations

from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import contrast, returned
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    OVERFLOW,
    bytes_kept,
    compare,
    greedy,
    matmul_flops,
    random_tensor,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.stages import Code, agrees
from edutensor.projects.trials import prefer_picture, require_budget


@stages.stage(4, ours.chances, ours.discouraged, ours.pick)
def sampling(code: Code) -> str:
    """Stage 4: `chances`, `discouraged` and `pick`."""
    rows = [[0.1, 0.4, 0.05, 0.25, 0.2], [0.02, 0.03, 0.8, 0.09, 0.06]]
    scores = et.tensor(rows, device=DEVICE).log()
    cases: list[tuple[dict[str, Any], str]] = [
        ({"top_k": None}, "Take the softmax of each row."),
        ({"temperature": 0.5}, "Divide before the softmax."),
        ({"top_k": 2}, "What is kept must add up to 1 again."),
        ({"top_k": 4}, "Each row keeps its own likeliest words."),
        ({"top_p": 0.7}, "The word that takes the sum to top_p is kept too."),
        ({"top_k": 3, "top_p": 0.72}, "top_p looks at the probabilities that top_k has left."),
        ({"top_p": 0.1}, "The likeliest word is always kept."),
        ({"temperature": 3, "top_p": 0.7}, "Apply the temperature before you cut."),
    ]
    for options, hint in cases:
        compare(code, "chances", f"With {options}", scores, hint=hint, **options)
    case = "With top_p=1.0, where rounding leaves some rows' sums just below 1"
    compare(code, "chances", case, random_tensor(64, 5), top_p=1.0, hint="Every word is kept.")
    extreme = scores + et.tensor([[200], [-200]], device=DEVICE)
    compare(code, "chances", "With scores near 200 and -200", extreme, hint=OVERFLOW)
    hint = "A word that occurs twice loses twice the penalty, in that text's row only."
    for texts in ([[1, 3, 1], []], [[0], [4, 2]]):
        compare(code, "discouraged", f"For the texts {texts}", scores, texts, 0.7, hint=hint)
    case = "For [0, 0.25, 0, 0.75] and the draws 0, 0.2, 0.25 and 0.99"
    p = et.tensor([[0, 0.25, 0, 0.75]] * 4, device=DEVICE)
    draws = et.tensor([0, 0.2, 0.25, 0.99], device=DEVICE)
    found = compare(code, "pick", case, p, draws, hint="A word of probability 0 is never picked.")
    require(found.dtype is et.int64, f"Tokens are int64, not {found.dtype.name}.")
    case, p = "For two different rows and the draws 0.6 and 0.01", scores.exp()
    compare(code, "pick", case, p, et.tensor([0.6, 0.01], device=DEVICE))
    return "Your functions turn scores and random draws into tokens."


@stages.stage(5, ours.Cache__init, ours.Cache__append)
def cache(code: Code) -> str:
    """Stage 5: `Cache`."""
    model = small_model(code)
    keys, values = random_tensor(2, 3, 2, 6, 8), random_tensor(2, 3, 2, 6, 8)
    kept, recording = record_call("For a batch of 3 and a capacity of 6", code.Cache, model, 3, 6)
    held, budget = bytes_kept(recording), 2 * keys.numel() * 4
    require_budget(
        held <= budget, f"The cache takes {held:,} bytes, and its keys and values need {budget:,}."
    )
    for start, end in ((0, 4), (4, 5), (5, 6)):
        for layer in (0, 1):
            case = f"For positions {start} to {end - 1} of layer {layer}, with a capacity of 6"
            new = keys[layer, :, :, start:end], values[layer, :, :, start:end]
            pair, recording = record_call(case, kept.append, layer, *new)
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            require(is_pair, f"{case}, append should return a pair: the keys and the values.")
            hint = (
                "Each layer has its own length, keys and values, while `[t] * n` repeats one "
                "tensor. Return only what has been stored."
            )
            for name, found, truth in zip(("keys", "values"), pair, (keys, values), strict=True):
                agrees(f"{case}, the {name}", found, truth[layer, :, :, :end], hint)
                require(found.device is truth.device, "The cache should be on the model's device.")
            fresh = sum(e.nbytes for e in recording.events if e.kind == "alloc")
            require_budget(
                not fresh,
                f"{case}, append allocates {fresh:,} bytes. `cat` copies the whole past for "
                "each token: write into a slice, and return a slice.",
            )
    kept.truncate(2)
    kept.truncate(5)
    for layer in (0, 1):
        with tried("After truncate(2) and truncate(5), which never lengthens"):
            pair = kept.append(layer, keys[layer, :, :, :4], values[layer, :, :, :4])
        for name, found, given in zip(("keys", "values"), pair, (keys, values), strict=True):
            truth = given[layer][:, :, [0, 1, 0, 1, 2, 3]]
            agrees(f"After truncate(2), truncate(5) and four more, the {name}", found, truth)
    try:
        kept.append(0, keys[0, :, :, :1], values[0, :, :, :1])
    except ValueError:
        return f"The cache allocates its {held:,} bytes once, and append allocates nothing."
    raise AssertionError("A seventh token in a cache for six should raise ValueError.")


def _require_text(case: str, found: Any, truth: list[int], hint: str) -> None:
    is_right = isinstance(found, list) and found == truth and all(type(x) is int for x in found)
    require(is_right, f"{contrast(f'{case}, the text', found, truth)} {hint}")


def _least_likely(scores: Tensor) -> Tensor:
    return greedy(-scores)


def _always_zero(scores: Tensor) -> Tensor:
    return greedy(scores) * 0


_CHOICES = [
    ("With a `choose` that takes the least likely word", _least_likely, None, "Call `choose`."),
    ("With a `choose` that gives 0 and stop=0", _always_zero, 0, "`if stop` is false for 0."),
    ("With a prompt that ends in the stop token", greedy, 81, "Only a new token ends the text."),
]
"""Cases for both ways of generating, from the prompt [5, 81]."""


@stages.stage(6, ours.generate)
def generating(code: Code) -> str:
    """Stage 6: `generate`."""
    model, prompt = small_model(code), [5, 9, 120, 33, 7, 64, 2, 81]
    found, recording = record_call("For 10 tokens", code.generate, model, list(prompt), 10, greedy)
    returned("generate", found, list, "a list of ints")
    truth, naive = record_call("", ours.generate, code, model, prompt, 10, greedy)
    hint = (
        "It holds the new tokens only, as Python's ints. A new token's position goes on from "
        "where the prompt ends."
    )
    _require_text("For 10 tokens", found, truth, hint)
    cases: list[Any] = [
        (f"With stop={truth[3]}", prompt, greedy, truth[3], "It ends with the stop token.")
    ]
    cases += [(case, [5, 81], *rest) for case, *rest in _CHOICES]
    for case, start, choose, stop, hint in cases:
        found, _ = record_call(case, code.generate, model, list(start), 5, choose, stop)
        _require_text(case, found, ours.generate(code, model, start, 5, choose, stop), hint)
    prefer_picture("For 10 tokens")
    require_budget(
        not any(e.tracked for e in recording.events),
        "For 10 tokens, the text is right, but it builds an unused graph. Use no_grad.",
    )
    blocks, scores = 17 * 2 * (2 * 12 * 16 * 16 + 4 * 17 * 16), 10 * 2 * 16 * 200
    flops = matmul_flops(recording)
    require_budget(
        flops <= blocks + scores,
        f"For 10 tokens, the text is right, but its products take {flops:,} FLOPs, and the budget "
        f"is {blocks + scores:,}. Use the cache, and last_only.",
    )
    return f"It takes {flops:,} FLOPs. Without a cache it would take {matmul_flops(naive):,}."


@stages.stage(8, ours.generate_batch)
def batching(code: Code) -> str:
    """Stage 8: `generate_batch`."""
    model, calls = small_model(code), []

    def counted(scores: Tensor) -> Tensor:
        calls.append(len(scores))
        return greedy(scores)

    uneven = [[5, 9, 120, 33, 7], [64], [2, 81, 17]]
    first = ours.generate(code, model, uneven[0], 6, greedy)
    later = next(token for token in first if token != first[0])
    padding = "A real token sees no padding, at any step, and its position starts from 0 after it."
    cases = [
        ([[5, 9], [64, 3]], None, ""),
        (uneven, None, padding),
        ([list(range(3, 15)), [7], [150], [42, 8], [99]], None, padding),  # mostly padding
        ([[5, 0, 9], [0]], None, "Token 0 is a real word too. Find the padding from the lengths."),
        (uneven, later, "A text ends with its stop token, while the others go on."),
        (uneven[:1] * 2, later, ""),
    ]
    for prompts, stop, hint in cases:
        case = f"For prompts of {[len(x) for x in prompts]} tokens and stop={stop}"
        calls.clear()
        given = [list(x) for x in prompts]
        texts, recording = record_call(case, code.generate_batch, model, given, 6, counted, stop)
        is_complete = isinstance(texts, list) and len(texts) == len(prompts)
        require(is_complete, f"{case}, it should return a list of tokens for each prompt.")
        for prompt, found in zip(prompts, texts, strict=True):
            truth = ours.generate(code, model, prompt, 6, greedy, stop)
            _require_text(f"{case}, for {prompt}", found, truth, hint)
        steps = max(map(len, texts))
        require(
            len(calls) == steps,
            f"{case}, the texts are right, but it calls `choose` {len(calls)} times, and {steps} "
            "are enough. Call it once a step, and stop when every text has ended.",
        )
        longest = ours.whole(code, model, [0] * (max(map(len, prompts)) + steps))
        budget = 1.5 * len(prompts) * matmul_flops(record_call("", ours.forward, code, *longest)[1])
        require_budget(
            matmul_flops(recording) <= budget,
            f"{case}, it takes {matmul_flops(recording):,} FLOPs, and the budget is "
            f"{budget:,.0f}. Use the cache.",
        )
    for case, choose, stop, hint in _CHOICES:
        texts, _ = record_call(case, code.generate_batch, model, [[5, 81]], 2, choose, stop)
        is_single = isinstance(texts, list) and len(texts) == 1
        require(is_single, f"{case}, it should return a list of tokens for each prompt.")
        _require_text(case, texts[0], ours.generate(code, model, [5, 81], 2, choose, stop), hint)
    return "Each text is the same as it would be alone, and all share one forward pass a step."
