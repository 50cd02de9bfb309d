"""What it costs to size a large model: one AdamW step on `meta`, recorded and opened in two views.

The model has 32 blocks of width 4,096 and 7 billion parameters, and the step has 2,048 tokens.
"""

import resource
import sys
import time

import edutensor as et
from edutensor import nn, viz


class Transformer(nn.Module):
    def __init__(self, blocks=32, width=4096, words=65536):
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        sizes = width, width // 128, 4 * width
        style = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, **style) for _ in range(blocks)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words)

    def forward(self, tokens):
        x = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return self.head(self.norm(x))


def train_step(model, optimizer, tokens):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(tokens[:, :-1])[0], tokens[0, 1:])
    loss.backward()
    optimizer.step()


def main():
    start = time.perf_counter()
    with et.device("meta"):
        model, tokens = Transformer(), et.randint(65536, (1, 2049))
        optimizer = et.optim.AdamW(model.parameters())
        train_step(model, optimizer, tokens)  # the first step makes the optimizer's state
        with et.record() as rec:
            train_step(model, optimizer, tokens)
    views = viz.memory(rec), viz.timeline(rec)
    for view in views:
        view._repr_mimebundle_()  # all that a notebook asks for
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)

    print(*views, sep="\n\n")
    count = sum(x.numel() for x in model.parameters())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"\n{count:,} parameters and {len(rec.events):,} events: {seconds:.1f} s, "
        f"{time.process_time():.1f} s of CPU time, and {peak / 1e6:,.0f} MB resident at the peak."
    )


if __name__ == "__main__":
    main()
