"""A recurrent language model with tied weights, trained by truncated backpropagation in time."""

import argparse
import io
from pathlib import Path

import torch
import torch.nn as nn
import torch.onnx

parser = argparse.ArgumentParser()
parser.add_argument("--model", default="LSTM", choices=["LSTM", "GRU", "RNN"])
parser.add_argument("--dropout", type=float, default=0.1)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
text = Path(__file__).read_text("utf-8")[:800]
letters = sorted(set(text))
data = torch.LongTensor([letters.index(letter) for letter in text])
data = data.narrow(0, 0, len(data) // 8 * 8).view(8, -1).t().contiguous().to(device)


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder = nn.Embedding(len(letters), width)
        self.rnn = getattr(nn, args.model)(width, width, 2, dropout=args.dropout)
        self.decoder = nn.Linear(width, len(letters))
        self.decoder.weight = self.encoder.weight
        nn.init.uniform_(self.encoder.weight, -0.1, 0.1)

    def forward(self, input, hidden):
        output, hidden = self.rnn(self.encoder(input), hidden)
        return self.decoder(output).view(-1, len(letters)), hidden

    def first_state(self, batch):
        zeros = next(self.parameters()).new_zeros(2, batch, self.rnn.hidden_size)
        return (zeros, zeros) if args.model == "LSTM" else zeros


def detached(h):
    return h.detach() if isinstance(h, torch.Tensor) else tuple(map(detached, h))


model = Model(24).to(device)
optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05, eps=1e-6)
hidden = model.first_state(8)
for start in range(0, len(data) - 11, 10):
    model.zero_grad()
    output, hidden = model(data[start : start + 10], detached(hidden))
    loss = nn.CrossEntropyLoss()(output, data[start + 1 : start + 11].view(-1))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    optimizer.step()
    print("loss", loss.item())

file = io.BytesIO()
torch.save(model.state_dict(), file)
file.seek(0)
model.load_state_dict(torch.load(file, map_location=device, weights_only=True))
model.eval()
model.rnn.flatten_parameters()
input, hidden = (
    torch.randint(len(letters), (1, 1), dtype=torch.long).to(device),
    model.first_state(1),
)
with torch.no_grad():
    for _ in range(5):
        output, hidden = model(input, hidden)
        weights = output.squeeze().div(0.8).exp().cpu()
        input.fill_(torch.multinomial(weights, 1)[0])
        print("weight", weights.max().item())
