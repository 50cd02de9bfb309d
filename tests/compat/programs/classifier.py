"""A convolutional classifier of bars and crosses, with the usual probe, loader and schedule."""

import argparse

import numpy as np
import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import Dataset
from torch.utils.data.dataloader import DataLoader


class Strokes(Dataset):
    def __init__(self, count, seed):
        random = np.random.default_rng(seed)
        self.labels = random.integers(0, 3, count)
        self.images = random.normal(0, 0.3, (count, 1, 12, 12))
        for image, label, place in zip(
            self.images, self.labels, random.integers(1, 11, count), strict=True
        ):
            image[0, place] += label != 1
            image[0, :, place] += label != 0

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.Tensor(self.images[index]), int(self.labels[index])


class Net(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 16, 3, groups=4),
            nn.GroupNorm(2, 16),
            nn.SiLU(),
            nn.Dropout2d(dropout),
            nn.AdaptiveAvgPool2d((2, 2)),
        )
        self.head = nn.LazyLinear(3)

    def forward(self, x):
        return F.log_softmax(self.head(torch.flatten(self.features(x), 1)), dim=1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--dropout", type=float, default=0.1)
    args = parser.parse_args()
    torch.manual_seed(1)
    torch.cuda.manual_seed_all(1)
    cudnn.benchmark = True
    use_cuda = torch.cuda.is_available()
    device = torch.device(
        "cuda" if use_cuda else "mps" if torch.backends.mps.is_available() else "cpu"
    )
    hints = {"num_workers": 1, "pin_memory": use_cuda}
    training = DataLoader(Strokes(100, 0), batch_size=16, shuffle=True, **hints)
    testing = DataLoader(Strokes(40, 1), batch_size=40, **hints)

    model = Net(args.dropout).to(device)
    model(torch.zeros(2, 1, 12, 12, device=device))
    print(sum(p.nelement() for p in model.parameters()), "parameters")
    optimizer = optim.Adadelta(model.parameters(), lr=1.0)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.9)
    for _ in range(args.epochs):
        model.train()
        for data, target in training:
            data, target = data.to(device, non_blocking=True), target.to(device)
            optimizer.zero_grad()
            loss = F.nll_loss(model(data), target)
            loss.backward()
            optimizer.step()
            print("loss", loss.item())
        scheduler.step()
    model.eval()
    with torch.inference_mode():
        for data, target in testing:
            guess = model(data.to(device)).argmax(dim=1, keepdim=True).cpu()
            print("right", guess.eq(target.view_as(guess)).sum().item())


if __name__ == "__main__":
    main()
