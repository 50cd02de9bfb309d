"""A transformer language model, with a warm-up, mixed precision and top-k sampling."""

import argparse
import math
from pathlib import Path

import torch
from torch import nn
from torch.nn import TransformerEncoder, TransformerEncoderLayer
from torch.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--dropout", type=float, default=0.1)
args = parser.parse_args()
torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
torch.backends.cuda.matmul.allow_tf32 = True
device = "cuda" if torch.cuda.is_available() else "cpu"
data = torch.tensor(list(Path(__file__).read_bytes()), dtype=torch.long)


class Model(nn.Module):
    def __init__(self, width=32, context=16):
        super().__init__()
        angles = torch.einsum(
            "t,f->tf",
            torch.arange(context).float(),
            torch.exp(torch.arange(0, width, 2) * -math.log(1e4) / width),
        )
        places = torch.zeros(context, width)
        places[:, 0::2], places[:, 1::2] = torch.sin(angles), torch.cos(angles)
        self.register_buffer("places", places, persistent=False)
        self.embedding = nn.Embedding(128, width)
        layer = TransformerEncoderLayer(width, 4, 64, args.dropout, "gelu", batch_first=True)
        self.blocks = TransformerEncoder(layer, 2, norm=nn.RMSNorm(width))
        self.head = nn.Linear(width, 128, bias=False)

    def forward(self, tokens):
        length = tokens.size(1)
        mask = nn.Transformer.generate_square_subsequent_mask(length, device=tokens.device)
        return self.head(self.blocks(self.embedding(tokens) + self.places[:length], mask=mask))


model = Model().to(device)
matrices = [p for p in model.parameters() if p.dim() >= 2]
others = [p for p in model.parameters() if p.dim() < 2]
groups = [{"params": matrices}, {"params": others, "weight_decay": 0.0}]
optimizer = torch.optim.AdamW(groups, lr=1e-2, eps=1e-5, fused=device == "cuda")
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
scaler = torch.amp.GradScaler(device, enabled=device == "cuda")
for _ in range(10):
    starts = torch.randint(len(data) - 17, (8,))
    window = torch.stack([data[i : i + 17] for i in starts]).to(device)
    with torch.autocast(device, dtype=torch.float16, enabled=device == "cuda"):
        loss = F.cross_entropy(model(window[:, :-1]).flatten(0, 1), window[:, 1:].flatten())
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
    schedule.step()
    print("loss", loss.item())
if device == "cuda":
    torch.cuda.synchronize()
    assert torch.cuda.max_memory_allocated() > 0

model.eval()
tokens = data[None, :4].to(device)
with torch.no_grad():
    for _ in range(4):
        logits = model(tokens)[:, -1, :]
        best, _ = torch.topk(logits, 5)
        logits[logits < best[:, [-1]]] = torch.finfo(logits.dtype).min
        chances = F.softmax(logits, dim=-1)
        tokens = torch.cat((tokens, torch.multinomial(chances, num_samples=1)), dim=1)
        print("chance", chances.max().item())
