"""Short programs of the kind that courses have. Each is given its library, and returns numbers.

They take their random numbers from numpy, because the two libraries' streams differ.
"""

import itertools

import numpy as np


def noise(torch, *shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=torch.float)


def fit_a_sine_by_hand(torch):
    x = torch.linspace(-torch.pi, torch.pi, 50)
    powers = x.unsqueeze(-1).pow(torch.arange(4))
    weights = torch.zeros(4, requires_grad=True)
    for _ in range(20):
        loss = (powers @ weights - torch.sin(x)).square().mean()
        loss.backward()
        with torch.no_grad():
            weights -= 2e-3 * weights.grad
            weights.grad = None
    return [loss.item(), *weights.tolist()]


def count_and_learn_letter_pairs(torch):
    letters = [ord(letter) % 8 for letter in "the rain in spain stays mainly in the plain"]
    counts = torch.zeros((8, 8), dtype=torch.int32)
    for first, second in itertools.pairwise(letters):
        counts[first, second] += 1
    chances = (counts + 1).float()
    chances /= chances.sum(1, keepdims=True)
    xs, ys = torch.tensor(letters[:-1]), torch.tensor(letters[1:])
    table = noise(torch, 8, 8).requires_grad_()
    for _ in range(5):
        scores = table[xs].exp()
        guesses = scores / scores.sum(axis=1, keepdim=True)
        loss = -guesses[torch.arange(len(ys)), ys].log().mean() + 0.01 * (table**2).mean()
        table.grad = None
        loss.backward()
        table.data += -5 * table.grad
    return [float(-chances[xs, ys].log().mean()), loss.item()]


def attend_and_keep_the_likeliest(torch):
    x = noise(torch, 2, 5, 12).requires_grad_()
    q, k, v = (part.view(2, 5, 2, 2).transpose(1, 2) for part in x.split(4, dim=2))
    scores = q @ k.transpose(-2, -1) * k.size(-1) ** -0.5
    scores = scores.masked_fill(torch.tril(torch.ones(5, 5)) == 0, float("-inf"))
    logits = (scores.softmax(dim=-1) @ v).transpose(1, 2).contiguous().view(2, 5, 4)[:, -1, :]
    best, _ = torch.topk(logits, 3)
    logits[logits < best[:, [-1]]] = -torch.inf
    ranked, order = torch.sort(torch.softmax(logits, -1), descending=True)
    ranked.cumsum(-1)[:, 1].sum().backward()
    return [x.grad.norm().item(), *order.flatten().tolist()]


def cluster(torch):
    points = noise(torch, 30, 2)
    centres = points[:3].clone()
    for _ in range(3):
        nearest = (points[:, None] - centres[None]).norm(dim=2).argmin(1)
        centres = torch.stack([points[nearest == n].mean(0) for n in range(3)])
    return [
        *centres.flatten().tolist(),
        len(torch.nonzero(nearest)),
        *torch.where(nearest == 0)[0].tolist(),
    ]


def encode_positions_and_recur(torch):
    table = torch.zeros(6, 4)
    angles = torch.arange(6).unsqueeze(1) * torch.exp(torch.arange(0, 4, 2) * -0.5)
    table[:, 0::2], table[:, 1::2] = torch.sin(angles), torch.cos(angles)
    weight = noise(torch, 4, 4).requires_grad_()
    state, states = table.new_zeros(4), table.new_zeros((6, 4))
    for step, row in enumerate(table.unbind(0)):
        states[step] = state = torch.tanh(state @ weight + row)
    states.abs().mean().backward()
    return weight.grad.flatten().tolist()


def train_and_score_a_classifier(torch):
    nn = torch.nn
    inputs = noise(torch, 32, 4)
    labels = (inputs[:, 0] * inputs[:, 1] > 0).long()
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    for seed, parameter in enumerate(model.parameters()):
        parameter.data.copy_(0.3 * noise(torch, *parameter.shape, seed=seed))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, labels), 8)
    for x, y in [*batches] * 3:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        scores = model.eval()(inputs)
    guess = scores.argmax(dim=1, keepdim=True)
    return [
        loss.item(),
        guess.eq(labels.view_as(guess)).sum().item(),
        (torch.max(scores.data, 1)[1] == labels).type(torch.float).mean().item(),
        torch.round(torch.sigmoid(scores[:, 1])).type_as(labels).sum().item(),
        sum(parameter.numel() for parameter in model.parameters()),
    ]


PROGRAMS = [
    fit_a_sine_by_hand,
    count_and_learn_letter_pairs,
    attend_and_keep_the_likeliest,
    cluster,
    encode_positions_and_recur,
    train_and_score_a_classifier,
]
