"""Stage 7: weights in 8 bits."""

from transformer import Model, causal, forward

import edutensor as et


class Quantized:
    """A weight of (inputs, outputs) in one byte for each number, and two floats for each column.

    A column's least value becomes level 0 and its greatest 255, and each number takes the nearest
    level. A column may be constant. Keep tensors in attributes of `self`, and not the weight.
    """

    def __init__(self, weight):
        # -- solution
        weight = weight.detach()
        self.low = weight.amin(0)
        self.step = ((weight.amax(0) - self.low) / 255).clamp(min=1e-12)
        self.levels = ((weight - self.low) / self.step).round().to(et.uint8)
        # -- end

    def times(self, x):
        """x @ weight, for x of (..., inputs). It may use half the float weight's bytes, in all."""
        # -- solution
        parts = [x @ levels.float() for levels in self.levels.chunk(8, 1)]
        return et.cat(parts, -1) * self.step + x.sum(-1, keepdim=True) * self.low
        # -- end


def quantized(model):
    """A new Model in which the weights of the blocks' linear parts are Quantized."""
    # -- solution
    weights = dict(model.weights)
    for name, weight in model.weights.items():
        if name.startswith("h.") and weight.ndim == 2:
            weights[name] = Quantized(weight)
    return Model(weights, model.heads)
    # -- end


def perplexity(model, text):
    """exp of the mean of -log(probability) of each token of a list but the first, as a float.

    It says how well a model predicts a text, and so what the 8 bits cost.
    """
    # -- solution
    n, tokens = len(text) - 1, et.tensor(text, device=model.device)
    positions = et.arange(n, device=model.device)
    with et.no_grad():
        scores = forward(model, tokens[None, :-1], positions, causal(n, n, model.device))
    surprises = -scores[0].log_softmax(-1)[positions, tokens[1:]]
    return surprises.mean().exp().item()
    # -- end
