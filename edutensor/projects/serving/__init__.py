"""The checks of the project "Serve a language model". Each takes the project's folder."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import contrast, number_from, returned, tensor_from
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.models import STORIES, WORDS, fresh_weights, published, text
from edutensor.projects.stages import Code, Stages, agrees
from edutensor.viz.timeline_view.costs import flops_of

__all__ = [
    "STAGES",
    "WORDS",
    "attention",
    "batching",
    "beams",
    "cache",
    "eight_bits",
    "fresh_weights",
    "generating",
    "heads",
    "load",
    "published",
    "sampling",
    "speculation",
    "stories",
    "text",
    "whole_model",
]

_stages = Stages("transformer", "decoding", "quantizing", "searching", "training")
STAGES, load = _stages.checks, _stages.load
_DEVICE = "sim:1"
_ADVICE = {
    "same device": "tensors on two devices meet. Make each new tensor with device=model.device.",
    "out of range for an embedding": (
        "a token or a position is out of range. Padding needs a position of 0 or more."
    ),
}


def _model(code: Code) -> Any:
    return code.Model(fresh_weights(2, 16, _DEVICE, spread=0.6, words=200), 2)


def _random(*shape: int) -> Tensor:
    return et.randn(shape, device=_DEVICE)


def _like_ours(
    code: Code, name: str, case: str, *args: Any, hint: str = "", **options: Any
) -> Tensor:
    with tried(case):
        found = tensor_from(name, getattr(code, name)(*args, **options))
    agrees(
        f"{case}, the result of {name}",
        found,
        getattr(ours, name)(code, *args, **options),
        hint,
        1e-3,
    )
    return found


def _watched(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case, _ADVICE), et.record(values=False) as recording:
        return function(*args), recording


def _flops(recording: et.Recording) -> int:
    return sum(flops_of(e) for e in recording.events if (e.kind, e.name) == ("kernel", "matmul"))


def _greedy(scores: Tensor) -> Tensor:
    require(
        scores.ndim == 2, f"`choose` takes scores of (batch, words), not {tuple(scores.shape)}."
    )
    require(
        not scores.isnan().any(),
        "The scores hold NaN. A query that may see no key at all gives that, so let padding "
        "see itself.",
    )
    return scores.argmax(-1)


@_stages.stage(ours.attention, ours.causal)
def attention(code: Code) -> str:
    """Stage 1: `attention` and `causal`."""
    for new, known in ((3, 3), (1, 4), (2, 5)):
        mask = _like_ours(
            code,
            "causal",
            f"For {new} new of {known} known",
            new,
            known,
            _DEVICE,
            hint="The last query sees every key.",
        )
        require(
            mask.dtype is et.bool and mask.device is et.device(_DEVICE),
            "The mask should be bool, on the device that is given.",
        )
    inputs = _random(2, 3, 2, 4), _random(2, 3, 5, 4), _random(2, 3, 5, 4)
    _like_ours(
        code,
        "attention",
        "With every key allowed",
        *inputs,
        mask | True,
        hint="Divide by sqrt(d), and take the softmax along the keys.",
    )
    _like_ours(
        code,
        "attention",
        "With a causal mask",
        *inputs,
        mask,
        hint=(
            "A key that is not allowed must get a weight of 0, so its score is -inf before the "
            "softmax."
        ),
    )
    return "Each query gets a weighted mean of the values that it may see."


@_stages.stage(ours.self_attention)
def heads(code: Code) -> str:
    """Stage 2: `self_attention`."""
    model, x = _model(code), _random(3, 5, 16)
    whole = _like_ours(
        code,
        "self_attention",
        "For 2 heads and no cache",
        model,
        1,
        x,
        ours.causal(code, 5, 5, _DEVICE),
        hint=(
            "Reshape so that the last axis is cut into heads, and only then move the heads "
            "before the positions."
        ),
    )
    kept = code.Cache(model, 3, 5)
    for start, end in ((0, 3), (3, 5)):
        with tried("With a cache"):
            part = code.self_attention(
                model, 1, x[:, start:end], ours.causal(code, end - start, end, _DEVICE), kept
            )
    agrees(
        "With a cache, the last two positions",
        part,
        whole[:, 3:],
        "Attend to the keys and values that `append` returns.",
        1e-3,
    )
    return "The heads are just one more batch axis."


@_stages.stage(ours.layer_norm, ours.gelu, ours.forward)
def whole_model(code: Code) -> str:
    """Stage 3: `layer_norm`, `gelu` and `forward`."""
    _like_ours(
        code,
        "layer_norm",
        "For shape (2, 3, 4)",
        _random(2, 3, 4) / 100,
        _random(4),
        _random(4),
        hint=(
            "`var` divides by n - 1, unless it is given correction=0. The 1e-5 goes under the root."
        ),
    )
    _like_ours(code, "gelu", "For shape (9,)", 2 * _random(9))
    model, tokens = _model(code), et.randint(200, (2, 6), device=_DEVICE)
    inputs = model, tokens, et.arange(3, 9, device=_DEVICE), ours.causal(code, 6, 6, _DEVICE)
    scores = _like_ours(
        code,
        "forward",
        "For positions 3 to 8",
        *inputs,
        hint="A norm goes on the way into each branch, and not on x itself.",
    )
    require(scores.requires_grad, "The scores have no graph, so the model could not be trained.")
    _like_ours(code, "forward", "With last_only", *inputs, last_only=True)
    costs = [
        _flops(_watched("", function, *inputs, None, True)[1])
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


@_stages.stage(ours.chances, ours.discouraged, ours.pick)
def sampling(code: Code) -> str:
    """Stage 4: `chances`, `discouraged` and `pick`."""
    scores = et.tensor(
        [[0.1, 0.4, 0.05, 0.25, 0.2], [0.02, 0.03, 0.8, 0.09, 0.06]], device=_DEVICE
    ).log()
    cases: list[tuple[dict[str, Any], str]] = [
        ({"temperature": 0.5}, "Divide before the softmax."),
        ({"top_k": 2}, "What is kept must add up to 1 again."),
        ({"top_p": 0.7}, "The word that takes the sum to top_p is kept too."),
        ({"top_k": 3, "top_p": 0.72}, "top_p looks at the probabilities that top_k has left."),
    ]
    for options, hint in cases:
        _like_ours(code, "chances", f"With {options}", scores, hint=hint, **options)
    before = scores.clone()
    _like_ours(
        code,
        "discouraged",
        "For the texts [1, 3, 1] and []",
        before,
        [[1, 3, 1], []],
        0.5,
        hint=(
            "A word that occurs twice loses twice, and the scores that are given stay as they are."
        ),
    )
    p = et.tensor([[0, 0.25, 0, 0.75]] * 4, device=_DEVICE)
    found = _like_ours(
        code,
        "pick",
        "For [0, 0.25, 0, 0.75] and the draws 0, 0.2, 0.25 and 0.99",
        p,
        et.tensor([0, 0.2, 0.25, 0.99], device=_DEVICE),
        hint="A word of probability 0 is never picked.",
    )
    require(found.dtype is et.int64, f"Tokens are int64, not {found.dtype.name}.")
    return "Randomness comes in at one place only: the draw."


@_stages.stage(ours.Cache__init, ours.Cache__append)
def cache(code: Code) -> str:
    """Stage 5: `Cache`."""
    model, keys, values = _model(code), _random(2, 3, 2, 6, 8), _random(2, 3, 2, 6, 8)
    kept, recording = _watched("For a batch of 3 and a capacity of 6", code.Cache, model, 3, 6)
    held, budget = (
        sum(x.nbytes for x in recording.log.storages if x.born is not None and x.died is None),
        2 * keys.numel() * 4,
    )
    require(
        held <= budget, f"The cache takes {held:,} bytes, and its keys and values need {budget:,}."
    )
    for start, end in ((0, 4), (4, 5), (5, 6)):
        for layer in (0, 1):
            case = f"For positions {start} to {end - 1} of layer {layer}"
            pair, recording = _watched(
                case,
                kept.append,
                layer,
                keys[layer, :, :, start:end],
                values[layer, :, :, start:end],
            )
            for name, found, truth in zip(
                ("keys", "values"),
                returned("append", pair, tuple, "a pair"),
                (keys, values),
                strict=True,
            ):
                agrees(
                    f"{case}, the {name}",
                    found,
                    truth[layer, :, :, :end],
                    "Each layer has its own length, and only what has been stored is returned.",
                )
                require(found.device is truth.device, "The cache should be on the model's device.")
            fresh = sum(e.nbytes for e in recording.events if e.kind == "alloc")
            require(
                not fresh,
                f"{case}, append allocates {fresh:,} bytes. `cat` copies the whole past for "
                "each token: write into a slice, and return a slice.",
            )
    kept.truncate(2)
    kept.truncate(5)
    for layer in (0, 1):
        with tried("After truncate(2) and truncate(5), which never lengthens"):
            found, _ = kept.append(layer, keys[layer, :, :, :4], values[layer, :, :, :4])
        agrees(
            "After truncate(2), truncate(5) and four more, the keys",
            found,
            keys[layer][:, :, [0, 1, 0, 1, 2, 3]],
        )
    try:
        kept.append(0, keys[0, :, :, :1], values[0, :, :, :1])
    except ValueError:
        return f"{held:,} bytes, taken once."
    raise AssertionError("A seventh token in a cache for six should raise ValueError.")


def _same_text(
    code: Code,
    case: str,
    found: Any,
    model: Any,
    prompt: list[int],
    count: int,
    stop: int | None,
    hint: str,
) -> None:
    truth = ours.generate(code, model, prompt, count, _greedy, stop)
    require(
        isinstance(found, list) and found == truth and all(type(x) is int for x in found),
        f"{contrast(f'{case}, the text', found, truth)} {hint}",
    )


@_stages.stage(ours.generate)
def generating(code: Code) -> str:
    """Stage 6: `generate`."""
    model, prompt = _model(code), [5, 9, 120, 33, 7, 64, 2, 81]
    found, recording = _watched("For 10 tokens", code.generate, model, list(prompt), 10, _greedy)
    returned("generate", found, list, "a list of ints")
    _same_text(
        code,
        "For 10 tokens",
        found,
        model,
        prompt,
        10,
        None,
        "It holds the new tokens only, as Python's ints. A new token's position goes on "
        "from the prompt's.",
    )
    _same_text(
        code,
        f"With stop={found[3]}",
        code.generate(model, list(prompt), 10, _greedy, found[3]),
        model,
        prompt,
        10,
        found[3],
        "The stop token is its last.",
    )
    require(
        not any(e.tracked for e in recording.events),
        "The text is right, but a graph is built, which holds memory for nothing. Use no_grad.",
    )
    blocks, scores = 17 * 2 * (2 * 12 * 16 * 16 + 4 * 17 * 16), 10 * 2 * 16 * 200
    flops, naive = (
        _flops(recording),
        _flops(_watched("", ours.generate, code, model, prompt, 10, _greedy)[1]),
    )
    require(
        flops <= blocks + scores,
        f"The text is right, but its products take {flops:,} FLOPs, and the budget is "
        f"{blocks + scores:,}. Use the cache, and last_only.",
    )
    return f"{flops:,} FLOPs, where starting afresh for each token takes {naive:,}."


@_stages.stage(ours.quantized, ours.perplexity)
def eight_bits(code: Code) -> str:
    """Stage 7: `Quantized`, `quantized` and `perplexity`."""
    weight = _random(64, 96) * et.linspace(0, 3, 96, device=_DEVICE) ** 2 + 1
    small, recording = _watched("For a weight of (64, 96)", lambda: code.Quantized(weight.clone()))
    kept = [x for x in recording.log.storages if x.born is not None and x.died is None]
    held, budget = sum(x.nbytes for x in kept), 96 * (64 + 8)
    restored = tensor_from("times", small.times(et.eye(64, device=_DEVICE)))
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
    x, before = _random(2, 1, 64), et.memory_stats(_DEVICE).allocated
    product, recording = _watched("For x of (2, 1, 64)", small.times, x)
    agrees("For x of (2, 1, 64), the product", product, x @ restored, tolerance=1e-2)
    peak = max(e.allocated for e in recording.events if e.kind == "alloc") - before
    require(
        peak <= 64 * 96 * 2,
        f"times needs {peak:,} bytes at its peak, and the budget is {64 * 96 * 2:,}. "
        "Convert fewer columns at a time: temporaries count too.",
    )
    model, sample = _model(code), [5, 9, 120, 33, 7]
    agrees(
        "The log of the perplexity",
        math.log(number_from("perplexity", code.perplexity(model, sample))),
        math.log(ours.perplexity(code, model, sample)),
        "The scores at a position judge the token after it.",
        1e-3,
    )
    weights = returned("quantized", code.quantized(model), code.Model, "a Model").weights
    require(
        all(map(et.is_tensor, model.weights.values())),
        "quantized changes the model that it is given.",
    )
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


@_stages.stage(ours.generate_batch)
def batching(code: Code) -> str:
    """Stage 8: `generate_batch`."""
    model, calls = _model(code), []

    def counted(scores: Tensor) -> Tensor:
        calls.append(len(scores))
        return _greedy(scores)

    uneven = [[5, 9, 120, 33, 7], [64], [2, 81, 17]]
    first = ours.generate(code, model, uneven[0], 6, _greedy)
    cases = [
        ([[5, 9], [64, 3]], None, ""),
        (
            uneven,
            None,
            "A real token sees no padding, at any step, and its position starts from 0 after it.",
        ),
        (uneven, first[1], "A text ends with its stop token, while the others go on."),
        (uneven[:1] * 2, first[1], ""),
    ]
    for prompts, stop, hint in cases:
        case = f"For prompts of {[len(x) for x in prompts]} tokens and stop={stop}"
        calls.clear()
        texts, recording = _watched(
            case, code.generate_batch, model, [list(x) for x in prompts], 6, counted, stop
        )
        require(
            isinstance(texts, list) and len(texts) == len(prompts),
            f"{case}, it should return a list of tokens for each prompt.",
        )
        for prompt, found in zip(prompts, texts, strict=True):
            _same_text(code, f"{case}, for {prompt}", found, model, prompt, 6, stop, hint)
        steps = max(map(len, texts))
        require(
            len(calls) == steps,
            f"{case}, the texts are right, but it takes {len(calls)} steps where {steps} will do.",
        )
        budget = (
            1.5
            * len(prompts)
            * _flops(
                _watched(
                    "", ours.forward, code, model, *_whole(code, max(map(len, prompts)) + steps)
                )[1]
            )
        )
        require(
            _flops(recording) <= budget,
            f"{case}, it takes {_flops(recording):,} FLOPs, and the budget is "
            f"{budget:,.0f}. Use the cache.",
        )
    return "Each text is what it would be alone, and the weights are read once a step for all."


def _whole(code: Code, n: int) -> tuple[Tensor, ...]:
    return (
        et.zeros(1, n, dtype=et.int64, device=_DEVICE),
        et.arange(n, device=_DEVICE),
        ours.causal(code, n, n, _DEVICE),
    )


@_stages.stage(ours.beam_search)
def beams(code: Code) -> str:
    """Stage 9: `beam_search`."""
    model, prompt = code.Model(fresh_weights(2, 16, _DEVICE, spread=0.25, words=30), 2), [5, 9, 12]
    for width in (1, 3, 5):
        case = f"With {width} beam{'s' * (width > 1)}"
        found, recording = _watched(case, code.beam_search, model, list(prompt), 4, width)
        truth = ours.beam_search(code, model, prompt, 4, width)
        require(
            found == truth,
            f"{contrast(f'{case}, the texts', found, truth)} They hold the new tokens only. "
            "Rank all continuations of all "
            "beams together, by the sum of their log-probabilities.",
        )
        steps = sum(
            e.kind == "kernel"
            and e.name == "matmul"
            and e.writes is not None
            and e.writes.shape[-1] == 30
            for e in recording.events
        )
        require(
            steps <= 4,
            f"{case}, the texts are right, but it calls forward {steps} times for 4 tokens. "
            "The beams are a batch.",
        )
    return "The likeliest text need not start with the likeliest word."


@_stages.stage(ours.speculate, ours.lookup)
def speculation(code: Code) -> str:
    """Stage 10: `speculate`."""
    model, prompt, forward, passes = _model(code), [5, 9, 120], code.self_attention, []
    truth = ours.generate(code, model, prompt, 11, _greedy)

    def counted(own: Any, layer: int, *args: Any) -> Any:
        passes.append(layer)
        return forward(own, layer, *args)

    for given, guesses in (
        ([4, 7, 8, 4, 5, 6, 9, 4], [5, 6, 9]),
        ([3, 2, 3], [2, 3, 3]),
        ([1, 2], [2] * 3),
    ):
        agrees(f"lookup({given}, 3)", code.lookup(list(given), 3), guesses)
    code.self_attention = counted
    # A guesser that is wrong at these places, and the passes that it then takes.
    for wrong, needed in (((), 3), ((1, 7), 4), (range(99), 11)):

        def guess(text: list[int], count: int, wrong: Any = wrong) -> list[int]:
            places = range(len(text) - len(prompt), len(text) - len(prompt) + count)
            return [((truth + [0] * 9)[n] + (n in wrong)) % 200 for n in places]

        passes.clear()
        case = (
            "With guesses that are "
            f"{'always' if len(wrong) > 9 else 'twice' if wrong else 'never'} wrong"
        )
        with tried(case):
            found = code.speculate(model, list(prompt), 11, guess, 3)
        require(
            found == truth,
            f"{contrast(f'{case}, the text', found, truth)} The scores at a position judge "
            "the token after it. Drop all from the first wrong guess on, and return exactly "
            "`count`.",
        )
        require(
            passes.count(0) <= needed,
            f"{case}, the text is right, but takes {passes.count(0)} calls of forward, "
            f"where {needed} will do. Each also gives the model's own next token for free.",
        )
    return "The same text as without guessing, in 3 passes in place of 11 if the guesses are good."


@_stages.stage(is_last=True)
def stories(code: Code) -> str:
    """Stage 11: the student's model, trained and served by their own code, tells the stories."""
    model = code.Model(fresh_weights(), 4)
    code.train(model, text(), lambda loss: None)

    def choose(scores: Tensor) -> Any:
        return code.pick(code.chances(scores, 0.7), et.rand(len(scores)))

    stop = WORDS.index(".")
    texts = code.generate_batch(
        code.quantized(model), [[stop] for _ in range(30)], 14, choose, stop
    )
    told = [" ".join(WORDS[token] for token in each) for each in texts]
    right = [story for story in told if story in STORIES]
    wrong = next((story for story in told if story not in STORIES), "")
    require(
        len(right) >= 24,
        f'{len(right)} of 30 stories are right, and 24 are asked for. One is "{wrong}". '
        "Is each target the token that follows its input, is the mask causal, and are the "
        "gradients cleared?",
    )
    return f'{len(right)} of 30 stories are right, such as "{right[0]}"'
