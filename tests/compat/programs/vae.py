"""A variational autoencoder of noisy copies of four patterns."""

import torch
import torch.utils.data
from torch import nn, optim
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

torch.manual_seed(0)
device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
patterns = (torch.rand(4, 36) > 0.5).float().repeat_interleave(24, dim=0)
data = (patterns + 0.1 * torch.randn(96, 36)).clamp(0, 1)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(data), 32, shuffle=True)


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(36, 32), nn.ELU(), nn.Linear(32, 8))
        self.decoder = nn.Sequential(nn.Linear(4, 32), nn.Softplus(), nn.Linear(32, 36))

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=-1)
        std = logvar.mul(0.5).exp_()
        return torch.sigmoid(self.decoder(torch.randn_like(std).mul(std).add_(mu))), Normal(mu, std)


model = VAE().to(device)
optimizer = optim.Adam(model.parameters(), lr=1e-2, foreach=True)
for _ in range(4):
    for (x,) in loader:
        x = x.to(device)
        rebuilt, posterior = model(x)
        divergence = kl_divergence(posterior, Normal(0.0, 1.0)).sum()
        loss = (F.binary_cross_entropy(rebuilt, x, reduction="sum") + divergence) / len(x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print("loss", loss.item())
with torch.no_grad():
    print("sample", model.decoder(torch.randn(1, 4).to(device)).sigmoid().cpu().numpy().mean())
