"""One training step of three real models, recorded, for tests, benchmarks and the gallery."""

import edutensor as et
from edutensor import nn, optim
from edutensor.nn import functional as F


def mlp():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.drop = nn.Dropout(0.1)
        self.head = nn.Linear(8 * 4 * 4, 10)

    def forward(self, x):
        x = self.norm(self.conv(x)).relu()
        x = F.max_pool2d(x, 2).flatten(1)
        return self.head(self.drop(x))


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        batch, time, width = x.shape
        parts = self.qkv(x).view(batch, time, 3 * self.heads, -1).transpose(1, 2)
        q, k, v = parts.chunk(3, dim=1)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).reshape(batch, time, width))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, vocabulary=50, width=32, heads=4, layers=2, context=16):
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.places = nn.Parameter(et.zeros(context, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens):
        x = self.words(tokens) + self.places
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x)).flatten(0, 1)


def training_step(model, x, y, device, steps=1):
    optimizer = optim.Adam(model.to(device).parameters())
    with et.record() as rec:
        for _ in range(steps):
            logits = model(x.to(device))
            loss = F.cross_entropy(logits, y.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return rec


def mlp_step(device="sim:0", steps=1):
    et.manual_seed(0)
    return training_step(mlp(), et.rand(64, 64), et.randint(10, (64,)), device, steps)


def cnn_step(device="cpu"):
    et.manual_seed(0)
    return training_step(ConvNet(), et.rand(32, 1, 8, 8), et.randint(10, (32,)), device)


def transformer_step(device="cpu", layers=2):
    et.manual_seed(0)
    model = Transformer(layers=layers)
    return training_step(model, et.randint(50, (4, 16)), et.randint(50, (64,)), device)
