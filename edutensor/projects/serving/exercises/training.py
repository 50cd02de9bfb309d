"""Stage 11: a model of your own. Here you may use `F.cross_entropy` and `et.optim`."""

from transformer import causal, forward

import edutensor as et
import edutensor.nn.functional as F


def train(model, text, report):
    """Train the model's weights, in place, to predict each next token of `text`, which is flat.

    Call `report(loss.item())` after each step. 300 steps of Adam at a rate of 0.005 are enough,
    each on 16 stretches of `model.context` tokens from random places.
    """
    # -- solution
    optimizer = et.optim.Adam(model.weights.values(), 0.005)
    positions = et.arange(model.context, device=model.device)
    allowed = causal(model.context, model.context, model.device)
    for _ in range(300):
        starts = et.randint(len(text) - model.context, (16, 1), device=model.device)
        scores = forward(model, text[starts + positions], positions, allowed)
        loss = F.cross_entropy(scores.flatten(0, 1), text[starts + positions + 1].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        report(loss.item())
    # -- end
