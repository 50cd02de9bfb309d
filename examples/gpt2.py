"""Continue a text with GPT-2, one token at a time.

    python examples/gpt2.py "The best way to learn is"

A token attends to all before it, whose keys and values never change. So a cache keeps them, and
after the prompt each step computes one position only.
"""

import argparse
import json
from collections.abc import Iterator

from published import model_files
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn

MODEL = "distilbert/distilgpt2"
END_OF_TEXT = 50256
Cache = dict[nn.Module, tuple[et.Tensor, et.Tensor]]  # each attention layer's keys and values


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: et.Tensor, cache: Cache) -> et.Tensor:
        query, key, value = self.c_attn(x).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        if self in cache:
            key, value = et.cat([cache[self][0], key], 1), et.cat([cache[self][1], value], 1)
        cache[self] = key, value  # each is (heads, positions so far, width of a head)
        new, known = len(x), key.shape[1]
        may_see = et.ones(new, known, dtype=et.bool, device=x.device).tril(known - new)
        mixed = F.scaled_dot_product_attention(query, key, value, may_see)
        return self.c_proj(mixed.transpose(0, 1).flatten(1))


class MLP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: et.Tensor) -> et.Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), "tanh"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm(width), MLP(width)

    def forward(self, x: et.Tensor, cache: Cache) -> et.Tensor:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """From the tokens that the cache has not seen, to the scores of the token that comes next."""

    def __init__(self, words: int, context: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(words, width), nn.Embedding(context, width)
        self.h = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: et.Tensor, cache: Cache) -> et.Tensor:
        seen = cache[self.h[0].attn][0].shape[1] if cache else 0
        x = self.wte(tokens) + self.wpe.weight[seen : seen + len(tokens)]
        for block in self.h:
            x = block(x, cache)
        return F.linear(self.ln_f(x[-1]), self.wte.weight)  # the embeddings serve twice


def pretrained(name: str = MODEL) -> tuple[GPT2, Tokenizer]:
    settings, words, weights = model_files(
        name, "config.json", "tokenizer.json", "model.safetensors"
    )
    config, tokenizer = json.loads(settings.read_bytes()), Tokenizer.from_file(str(words))
    model = GPT2(*(config[n] for n in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")))
    saved = {key.removeprefix("transformer."): x for key, x in et.load(weights).items()}
    # The file has each linear layer's weight transposed, and masks that we have no use for.
    model.load_state_dict(
        {key: saved[key].t() if ".c_" in key else saved[key] for key in model.state_dict()}
    )
    return model.eval(), tokenizer


@et.no_grad()
def generate(model: GPT2, prompt: list[int], count: int, temperature: float) -> Iterator[int]:
    """Up to `count` more tokens. At a temperature of 0 each is the likeliest one."""
    if len(prompt) + count > (context := model.wpe.num_embeddings):
        raise ValueError(f"{len(prompt)} tokens and {count} more do not fit into {context}.")
    tokens, cache = et.tensor(prompt or [END_OF_TEXT], device=model.wte.weight.device), {}
    for _ in range(count):
        scores, choices = model(tokens, cache).topk(40)
        tokens = choices[(scores / temperature).softmax(0).multinomial(1) if temperature else [0]]
        if (token := tokens.item()) == END_OF_TEXT:
            return
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", help="the text to continue")
    parser.add_argument("--model", default=MODEL, help="a name, or a folder (%(default)s)")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (%(default)s)")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 never gambles (0.8)")
    parser.add_argument("--device", default="cpu", help="where to run (%(default)s)")
    args = parser.parse_args()
    if not args.temperature >= 0:
        parser.error("--temperature is 0 or more")
    try:
        model, tokenizer = pretrained(args.model)
        prompt, text = tokenizer.encode(args.prompt).ids, DecodeStream()
        print(args.prompt, end="", flush=True)
        for token in generate(model.to(args.device), prompt, args.tokens, args.temperature):
            print(text.step(tokenizer, token) or "", end="", flush=True)
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))
    print()


if __name__ == "__main__":
    main()
