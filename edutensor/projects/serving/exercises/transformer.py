"""Stages 1 to 3: GPT-2, as plain functions of tensors.

Use tensor ops, such as `@`, `softmax`, `masked_fill`, `reshape` and `permute`, and nothing of `nn`.
Whatever you make must be on the device of your inputs.
"""

import math

import edutensor as et


class Model:
    """Weights under GPT-2's own names, and the number of heads.

    "wte.weight" is (words, width), and "wpe.weight" is (context, width). "ln_f" is the last norm.
    Block 0 has the parts "h.0.ln_1", "h.0.attn.c_attn", "h.0.attn.c_proj", "h.0.ln_2",
    "h.0.mlp.c_fc" and "h.0.mlp.c_proj". A linear part's weight is (inputs, outputs).
    """

    def __init__(self, weights, heads):
        self.weights, self.heads = weights, heads
        self.layers = sum(name.endswith("ln_1.weight") for name in weights)
        self.context, self.width = weights["wpe.weight"].shape
        self.device = weights["wpe.weight"].device

    def part(self, name):
        """A part's weight and bias."""
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def linear(x, weight, bias):
    """x @ weight + bias. A quantized weight, from stage 7, computes the product itself."""
    return (x @ weight if et.is_tensor(weight) else weight.times(x)) + bias


# Stage 1: attention


def attention(query, key, value, allowed):
    """softmax(query @ keyᵀ / sqrt(d)) @ value, where a query sees only the keys that it may.

    `query` is (batch, heads, new, d). `key` and `value` are (batch, heads, known, d). `allowed` is
    bool, and broadcasts to (batch, heads, new, known).
    """
    # -- solution
    scores = query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1])
    scores = scores.masked_fill(~allowed, -math.inf)
    return scores.softmax(-1) @ value
    # -- end


def causal(new, known, device):
    """The mask of (new, known) by which a token sees itself and all before it.

    The `new` queries belong to the last `new` of the `known` positions.
    """
    # -- solution
    queries = et.arange(known - new, known, device=device)
    keys = et.arange(known, device=device)
    return keys[None, :] <= queries[:, None]
    # -- end


# Stage 2: heads


def self_attention(model, layer, x, allowed, cache=None):
    """From (batch, new, width) to the same shape, with the parts of block number `layer`.

    "c_attn" gives queries, keys and values side by side, each `width` wide. Each of those is
    `model.heads` heads side by side. Attend, put the heads side by side again, and apply "c_proj".
    With a cache, attend to what `key, value = cache.append(layer, key, value)` gives.
    """
    # -- solution
    batch, new, width = x.shape
    packed = linear(x, *model.part(f"h.{layer}.attn.c_attn"))
    query, key, value = packed.reshape(batch, new, 3, model.heads, -1).permute(2, 0, 3, 1, 4)
    if cache is not None:
        key, value = cache.append(layer, key, value)
    mixed = attention(query, key, value, allowed)
    merged = mixed.transpose(1, 2).reshape(batch, new, width)
    return linear(merged, *model.part(f"h.{layer}.attn.c_proj"))
    # -- end


# Stage 3: the whole model


def layer_norm(x, weight, bias):
    """Along the last axis: (x - mean) / sqrt(variance + 1e-5) * weight + bias.

    The variance is the mean of the squared deviations.
    """
    # -- solution
    deviations = x - x.mean(-1, keepdim=True)
    variance = (deviations * deviations).mean(-1, keepdim=True)
    return deviations / (variance + 1e-5).sqrt() * weight + bias
    # -- end


def gelu(x):
    """x / 2 * (1 + tanh(sqrt(2 / π) * (x + 0.044715 x³)))."""
    # -- solution
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return x / 2 * (1 + inner.tanh())
    # -- end


def forward(model, tokens, positions, allowed, cache=None, last_only=False):
    """Scores for the token that follows each: from (batch, new) to (batch, new, words).

    x starts as the rows `tokens` of "wte.weight" plus the rows `positions` of "wpe.weight".
    `positions` broadcasts to (batch, new). Each block adds self_attention(ln_1(x)) to x, and then
    c_proj(gelu(c_fc(ln_2(x)))). The scores are ln_f(x) times the transpose of "wte.weight". With
    `last_only`, compute them for the last position alone, as (batch, 1, words).
    """
    # -- solution
    words = model.weights["wte.weight"]
    x = words[tokens] + model.weights["wpe.weight"][positions]
    for layer in range(model.layers):
        normed = layer_norm(x, *model.part(f"h.{layer}.ln_1"))
        x = x + self_attention(model, layer, normed, allowed, cache)
        normed = layer_norm(x, *model.part(f"h.{layer}.ln_2"))
        hidden = gelu(linear(normed, *model.part(f"h.{layer}.mlp.c_fc")))
        x = x + linear(hidden, *model.part(f"h.{layer}.mlp.c_proj"))
    if last_only:
        x = x[:, -1:]
    return layer_norm(x, *model.part("ln_f")) @ words.T
    # -- end
