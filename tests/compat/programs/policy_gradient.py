"""An actor and a critic that learn to walk to the right end of a corridor."""

from collections import namedtuple

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

torch.manual_seed(0)
Move = namedtuple("Move", ["log_prob", "value", "entropy"])


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.actor, self.critic = nn.Linear(1, 16), nn.Linear(16, 2), nn.Linear(16, 1)
        nn.init.orthogonal_(self.actor.weight, 0.1)

    def forward(self, x):
        x = F.relu(self.body(x))
        return F.softmax(self.actor(x), dim=-1), self.critic(x)


policy = Policy()
optimizer = torch.optim.Adam(policy.parameters(), lr=3e-2)
for _ in range(8):
    place, moves, rewards = 0, [], []
    for _ in range(8):
        chances, value = policy(torch.from_numpy(np.array([place / 8])).float())
        choice = Categorical(chances)
        action = choice.sample()
        moves.append(Move(choice.log_prob(action), value, choice.entropy()))
        place += 2 * action.item() - 1
        rewards.append(action.item() - 0.4)
    returns = torch.tensor([sum(r * 0.9**n for n, r in enumerate(rewards[t:])) for t in range(8)])
    returns = (returns - returns.mean()) / (returns.std() + np.finfo(np.float32).eps.item())
    losses = [
        -move.log_prob * (gain - move.value.item())
        - 0.01 * move.entropy
        + F.smooth_l1_loss(move.value, torch.tensor([gain]))
        for move, gain in zip(moves, returns, strict=True)
    ]
    optimizer.zero_grad()
    loss = torch.stack(losses).sum()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
