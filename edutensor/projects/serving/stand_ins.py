"""Stand-ins for the stages that are not being checked. They are correct, but ignore the budgets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import edutensor as et
import edutensor.nn.functional as F
from edutensor import Tensor
from edutensor.projects.stages import Code


def attention(code: Code, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor) -> Tensor:
    wanted = (*query.shape[:-1], key.shape[-2])
    if any(n not in (1, m) for n, m in zip(allowed.shape[::-1], wanted[::-1], strict=False)):
        raise ValueError(
            f"`allowed` has shape {tuple(allowed.shape)}, which does not broadcast to (batch, "
            f"heads, new, known) = {wanted}. Earlier tokens are among the keys only if those come "
            "from a cache."
        )
    is_blind = ~allowed.any(-1, keepdim=True)  # for which a plain softmax gives NaN
    return F.scaled_dot_product_attention(query, key, value, allowed).masked_fill(is_blind, np.nan)


def causal(code: Code, new: int, known: int, device: Any) -> Tensor:
    return et.tensor(np.tri(new, known, known - new, bool), device=device)


def self_attention(
    code: Code, model: Any, layer: int, x: Tensor, allowed: Tensor, cache: Any = None
) -> Any:
    parts = code.linear(x, *model.part(f"h.{layer}.attn.c_attn")).chunk(3, -1)
    query, *rest = (et.stack(list(part.chunk(model.heads, -1)), 1) for part in parts)
    mixed = code.attention(query, *(rest if cache is None else cache.append(layer, *rest)), allowed)
    return code.linear(et.cat(mixed.unbind(1), -1), *model.part(f"h.{layer}.attn.c_proj"))


def layer_norm(code: Code, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias)


def gelu(code: Code, x: Tensor) -> Tensor:
    return F.gelu(x, "tanh")


def forward(
    code: Code,
    model: Any,
    tokens: Tensor,
    positions: Tensor,
    allowed: Tensor,
    cache: Any = None,
    last_only: bool = False,
) -> Tensor:
    def through(x: Tensor, *names: str) -> Tensor:
        for name in names:
            part = model.part(name)
            x = layer_norm(code, x, *part) if "ln_" in name else code.linear(x, *part)
            x = gelu(code, x) if name.endswith("c_fc") else x
        return x

    if tokens.ndim != 2:
        raise ValueError(f"`tokens` should have shape (batch, new), not {tuple(tokens.shape)}.")
    table = model.weights["wte.weight"]
    x = F.embedding(tokens, table) + F.embedding(positions, model.weights["wpe.weight"])
    for n in range(model.layers):
        x = x + code.self_attention(model, n, through(x, f"h.{n}.ln_1"), allowed, cache)
        x = x + through(x, f"h.{n}.ln_2", f"h.{n}.mlp.c_fc", f"h.{n}.mlp.c_proj")
    return F.linear(through(x[:, -1:] if last_only else x, "ln_f"), table)


def chances(
    code: Code, scores: Tensor, temperature: float = 1.0, top_k: Any = None, top_p: Any = None
) -> Tensor:
    rows = np.array((scores / temperature).softmax(-1).tolist())
    for row in rows:
        order = np.argsort(-row)
        row[order[top_k or len(row) :]] = 0
        if top_p is not None:
            row[order[np.searchsorted(row[order].cumsum(), top_p * row.sum()) + 1 :]] = 0
    return et.tensor(rows / rows.sum(1, keepdims=True), dtype=scores.dtype, device=scores.device)


def discouraged(code: Code, scores: Tensor, texts: list[list[int]], penalty: float) -> Tensor:
    tallies = [np.bincount(np.array(text, int), minlength=scores.shape[1]) for text in texts]
    return scores - np.array(tallies, np.float32) * penalty


def pick(code: Code, p: Tensor, draws: Tensor) -> Tensor:
    pairs = zip(np.cumsum(p.tolist(), 1), draws.tolist(), strict=True)
    picked = [np.searchsorted(row, x * row[-1], "right") for row, x in pairs]
    return et.tensor(picked, device=p.device)


def Cache__init(code: Code, cache: Any, model: Any, batch: int, capacity: int) -> None:
    cache.pairs, cache.batch, cache.capacity = {}, batch, capacity


def Cache__append(
    code: Code, cache: Any, layer: int, key: Tensor, value: Tensor
) -> tuple[Tensor, ...]:
    cache.pairs.setdefault(layer, []).append((key, value))
    keys, values = (et.cat(list(parts), 2) for parts in zip(*cache.pairs[layer], strict=True))
    if len(keys) != cache.batch or keys.shape[2] > cache.capacity:
        raise ValueError(
            f"The cache was made for a batch of {cache.batch} and {cache.capacity} tokens, but "
            f"gets a batch of {len(keys)} and {keys.shape[2]} tokens."
        )
    return keys, values


def whole(code: Code, model: Any, text: Sequence[int]) -> tuple[Any, ...]:
    """The arguments of `forward` for a whole text, with no cache."""
    n, place = len(text), model.device
    tokens, positions = et.tensor([text], device=place), et.arange(n, device=place)
    return model, tokens, positions, causal(code, n, n, place)


@et.no_grad()
def generate(
    code: Code, model: Any, prompt: list[int], count: int, choose: Any, stop: int | None = None
) -> list[int]:
    new: list[int] = []
    while len(new) < count and new[-1:] != [stop]:
        scores = code.forward(*whole(code, model, [*prompt, *new]))
        new.append(choose(scores[:, -1]).item())
    return new


def quantized(code: Code, model: Any) -> Any:
    return model


def generate_batch(
    code: Code, model: Any, prompts: Any, count: int, choose: Any, stop: int | None = None
) -> list[list[int]]:
    return [code.generate(model, prompt, count, choose, stop) for prompt in prompts]


@et.no_grad()
def beam_search(
    code: Code, model: Any, prompt: list[int], count: int, width: int
) -> list[list[int]]:
    def surprise_of(text: tuple[int, ...]) -> Any:
        return (-code.forward(*whole(code, model, text))[0, -1].log_softmax(0)).tolist()

    kept = [(0.0, tuple(prompt))]
    for _ in range(count):
        kept = sorted(
            (cost + x, (*text, n)) for cost, text in kept for n, x in enumerate(surprise_of(text))
        )[:width]
    return [list(text[len(prompt) :]) for _, text in kept]


def speculate(
    code: Code, model: Any, prompt: list[int], count: int, guess: Any, ahead: int
) -> list[int]:
    return generate(code, model, prompt, count, lambda scores: scores.argmax(-1))


def lookup(code: Code, text: list[int], ahead: int) -> list[int]:
    return text[-1:] * ahead


def perplexity(code: Code, model: Any, text: list[int]) -> float:
    scores, tokens = code.forward(*whole(code, model, text)), et.tensor(text, device=model.device)
    return float(F.cross_entropy(scores[0, :-1], tokens[1:]).exp().item())
