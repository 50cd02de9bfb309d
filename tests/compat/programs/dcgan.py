"""A convolutional GAN that learns to draw a blob."""

import torch
import torch.nn as nn
import torch.nn.parallel

torch.manual_seed(0)
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
y, x = torch.meshgrid(torch.linspace(-1, 1, 8), torch.linspace(-1, 1, 8), indexing="ij")


def initialise(m):
    if "Conv" in m.__class__.__name__:
        nn.init.normal_(m.weight.data, 0.0, 0.02)
    elif "BatchNorm" in m.__class__.__name__:
        m.weight.data.normal_(1.0, 0.02)
        m.bias.data.fill_(0)


generator = nn.Sequential(
    nn.ConvTranspose2d(6, 8, 2, 1, 0, bias=False),
    nn.BatchNorm2d(8),
    nn.ReLU(True),
    nn.Upsample(scale_factor=2),
    nn.ConvTranspose2d(8, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
).to(device)
critic = nn.Sequential(
    nn.Conv2d(1, 8, 4, 2, 1, bias=False),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(8, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
).to(device)
generator.apply(initialise)
critic.apply(initialise)
if torch.cuda.device_count() > 1:
    critic = nn.DataParallel(critic, list(range(torch.cuda.device_count())))

criterion = nn.BCELoss()
for_critic = torch.optim.Adam(critic.parameters(), lr=2e-3, betas=(0.5, 0.999))
for_generator = torch.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))
for _ in range(8):
    real = (2 * torch.exp(-(x**2 + y**2) * (2 + torch.rand(16, 1, 1, 1))) - 1).to(device)
    label = torch.full((16,), 1.0, dtype=real.dtype, device=device)
    critic.zero_grad()
    on_real = criterion(critic(real).view(-1), label)
    on_real.backward()
    fake = generator(torch.randn(16, 6, 1, 1, device=device))
    on_fake = criterion(critic(fake.detach()).view(-1), label.fill_(0))
    on_fake.backward()
    for_critic.step()

    generator.zero_grad()
    fooling = criterion(critic(fake).view(-1), label.fill_(1))
    fooling.backward()
    for_generator.step()
    print("loss", (on_real + on_fake).item(), fooling.item())
