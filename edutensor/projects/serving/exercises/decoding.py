"""Stages 4 to 6, and 8: generating text from the model's scores."""

from transformer import causal, forward

import edutensor as et

# Stage 4: sampling


def chances(scores, temperature=1.0, top_k=None, top_p=None):
    """Probabilities from scores of (batch, words), in three steps.

    Take the softmax of scores / temperature. With `top_k`, keep only the k likeliest words. With
    `top_p`, keep only the fewest likeliest words whose probabilities add up to top_p or more.
    After each cut, the others are 0 and a row adds up to 1 again. No two scores are equal.
    """
    # -- solution
    p = (scores / temperature).softmax(-1)
    if top_k is not None:
        least = p.topk(min(top_k, p.shape[-1])).values[:, -1:]
        p = p * (p >= least)
        p = p / p.sum(-1, keepdim=True)
    if top_p is not None:
        ranked = p.sort(-1, descending=True).values
        is_needed = ranked.cumsum(-1) - ranked < top_p
        least = ranked.masked_fill(~is_needed, 1).amin(-1, keepdim=True)
        p = p * (p >= least)
        p = p / p.sum(-1, keepdim=True)
    return p
    # -- end


def discouraged(scores, texts, penalty):
    """New scores, lower by `penalty` for each time that a word is in that row's list of tokens."""
    # -- solution
    counts = et.zeros_like(scores)
    for row, text in enumerate(texts):
        for token in text:
            counts[row, token] += 1
    return scores - penalty * counts
    # -- end


def pick(p, draws):
    """For each row of probabilities, the first word at which their running sum exceeds the draw.

    `draws` is (batch,), from 0 to below 1. The result is (batch,), of int64.
    """
    # -- solution
    sums = p.cumsum(-1)
    return (sums <= draws[:, None] * sums[:, -1:]).sum(-1)
    # -- end


# Stage 5: the key-value cache


class Cache:
    """Room for every layer's keys and values, for `batch` texts of up to `capacity` tokens."""

    def __init__(self, model, batch, capacity):
        # -- solution
        shape = model.layers, batch, model.heads, capacity, model.width // model.heads
        self.keys = et.zeros(shape, device=model.device)
        self.values = et.zeros(shape, device=model.device)
        self.lengths = [0] * model.layers
        # -- end

    def append(self, layer, key, value):
        """Store a key and a value of (batch, heads, new, d), and return all of this layer's so far.

        It allocates nothing. Raise ValueError if they do not fit.
        """
        # -- solution
        start, end = self.lengths[layer], self.lengths[layer] + key.shape[2]
        if end > self.keys.shape[3]:
            raise ValueError(f"the cache has no room for {end} tokens")
        self.keys[layer, :, :, start:end] = key
        self.values[layer, :, :, start:end] = value
        self.lengths[layer] = end
        return self.keys[layer, :, :, :end], self.values[layer, :, :, :end]
        # -- end

    def truncate(self, length):
        """Forget all but the first `length` tokens, as when a user takes back their last words."""
        # -- solution
        for layer, stored in enumerate(self.lengths):
            self.lengths[layer] = min(stored, length)
        # -- end


# Stage 6: generate text


def generate(model, prompt, count, choose, stop=None):
    """A list of up to `count` tokens that follow the list `prompt`. It ends early, after `stop`.

    `choose` takes scores of (batch, words), here with a batch of 1, and gives tokens of (batch,).
    No token goes through the model twice, no unused scores are computed, and no graph is built.
    """
    # -- solution
    cache, fresh, text = Cache(model, 1, len(prompt) + count), list(prompt), []
    with et.no_grad():
        for _ in range(count):
            known = len(prompt) + len(text)
            tokens = et.tensor([fresh], device=model.device)
            positions = et.arange(known - len(fresh), known, device=model.device)
            allowed = causal(len(fresh), known, model.device)
            scores = forward(model, tokens, positions, allowed, cache, last_only=True)
            fresh = choose(scores[:, 0]).tolist()
            text += fresh
            if fresh == [stop]:
                break
    return text
    # -- end


# Stage 8: batching


def generate_batch(model, prompts, count, choose, stop=None):
    """What `generate` gives for each prompt, with one call of `forward` a step for all of them.

    Pad the prompts on the left, so that they all end together. A real token must not see padding,
    and its position does not count it. Stop as soon as every text has ended.
    """
    # -- solution
    longest, device = max(map(len, prompts)), model.device
    pads = et.tensor([longest - len(prompt) for prompt in prompts], device=device)
    tokens = et.tensor([[0] * (longest - len(each)) + each for each in prompts], device=device)
    cache, texts = Cache(model, len(prompts), longest + count), [[] for _ in prompts]
    with et.no_grad():
        for known in range(longest, longest + count):
            keys = et.arange(known, device=device)
            queries = keys[known - tokens.shape[1] :]
            is_real = (keys >= pads[:, None])[:, None, None, :]
            is_itself = keys == queries[:, None]
            allowed = causal(len(queries), known, device) & (is_real | is_itself)
            positions = (queries - pads[:, None]).clamp(min=0)
            scores = forward(model, tokens, positions, allowed, cache, last_only=True)
            tokens = choose(scores[:, 0])[:, None]
            for text, (token,) in zip(texts, tokens.tolist(), strict=True):
                if text[-1:] != [stop]:
                    text.append(token)
            if all(text[-1:] == [stop] for text in texts):
                break
    return texts
    # -- end
