"""A Wasserstein GAN with a gradient penalty, as it was written for PyTorch 0.4."""

import numpy as np
import torch
import torch.autograd as autograd
import torch.nn as nn
from torch.autograd import Variable

np.random.seed(0)
torch.manual_seed(0)
cuda = torch.cuda.is_available()
Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor
generator = nn.Sequential(nn.Linear(3, 16), nn.LeakyReLU(0.2), nn.Linear(16, 2))
critic = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2, inplace=True), nn.Linear(16, 1))
if cuda:
    generator.cuda()
    critic.cuda()
# Some gradients cancel to zero, and the usual eps would make a step out of their rounding error.
for_critic = torch.optim.RMSprop(critic.parameters(), lr=5e-3, eps=1e-4)
for_generator = torch.optim.RMSprop(generator.parameters(), lr=5e-3, eps=1e-4)


def penalty(real, fake):
    share = Tensor(np.random.random((real.size(0), 1)))
    between = (share * real + (1 - share) * fake).requires_grad_(True)
    ones = Variable(Tensor(real.shape[0], 1).fill_(1.0), requires_grad=False)
    (slope,) = autograd.grad(
        outputs=critic(between),
        inputs=between,
        grad_outputs=ones,
        create_graph=True,
        retain_graph=True,
        only_inputs=True,
    )
    return ((slope.norm(2, dim=1) - 1) ** 2).mean()


for _ in range(10):
    real = Variable(torch.from_numpy(np.random.normal(2, 0.3, (32, 2))).type(Tensor))
    z = Variable(Tensor(np.random.normal(0, 1, (32, 3))))
    fake = generator(z)
    for_critic.zero_grad()
    loss = torch.mean(critic(fake)) - torch.mean(critic(real)) + 10 * penalty(real.data, fake.data)
    loss.backward()
    for_critic.step()
    for p in critic.parameters():
        p.data.clamp_(-1, 1)
    for_generator.zero_grad()
    (-torch.mean(critic(generator(z)))).backward()
    for_generator.step()
    print("loss", loss.item())
