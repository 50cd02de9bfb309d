"""Whole programs, each written once and given either library: `edutensor` or `torch`."""

import numpy as np


def mlp(torch):
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 16), nn.Tanh(), nn.Linear(16, 5)
    )


def cnn(torch):
    nn, F = torch.nn, torch.nn.functional

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(8, 8, 3, padding=1, bias=False)
            self.norm = nn.BatchNorm2d(8)

        def forward(self, x):
            out = self.norm(self.conv(x))
            out += x
            return F.relu(out)

    return nn.Sequential(
        *(nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(Residual(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(32, 5)),
    )


def transformer(torch):
    nn, F = torch.nn, torch.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norms = nn.ModuleList(nn.LayerNorm(16) for _ in range(2))
            self.attend, self.project = nn.Linear(16, 48), nn.Linear(16, 16)
            self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

        def forward(self, x):
            n, length, width = x.size()
            parts = self.attend(self.norms[0](x)).split(width, dim=2)
            heads = [part.view(n, length, 2, -1).transpose(1, 2) for part in parts]
            mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.project(mixed.transpose(1, 2).contiguous().view(n, length, width))
            return x + self.mlp(self.norms[1](x))

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleDict(
                {"words": nn.Embedding(11, 16), "places": nn.Embedding(6, 16)}
            )
            self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(16))
            self.head = nn.Linear(16, 11, bias=False)
            self.tables.words.weight = self.head.weight
            self.register_buffer("places", torch.arange(6), persistent=False)

        def forward(self, words):
            x = self.tables.words(words) + self.tables["places"](self.places)
            return self.head(self.blocks(x)).transpose(1, 2)

    return Transformer()


def examples(network):
    random = np.random.default_rng(0)
    if network is transformer:
        words = (random.integers(11, size=(32, 1)) + np.arange(7) * 3) % 11
        return words[:, :-1], words[:, 1:]
    inputs = random.standard_normal((32, 20) if network is mlp else (32, 2, 10, 10), np.float32)
    return inputs, inputs.reshape(32, -1)[:, :5].argmax(1)


def losses(torch, network, model, steps, device=None):
    """Train the model, and return the loss of each step."""
    optimizer = {
        mlp: lambda p: torch.optim.Adam(p, 0.01),
        cnn: lambda p: torch.optim.SGD(p, 0.05, momentum=0.9, weight_decay=1e-3),
        transformer: lambda p: torch.optim.AdamW(p, 0.005),
    }[network](model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
    data = torch.utils.data.TensorDataset(*map(torch.tensor, examples(network)))
    criterion, seen = torch.nn.CrossEntropyLoss(), []
    for _ in range(steps // 2):
        for x, y in torch.utils.data.DataLoader(data, batch_size=16):
            optimizer.zero_grad()
            loss = criterion(model(x.to(device)), y.to(device))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            seen.append(loss.item())
    return seen
