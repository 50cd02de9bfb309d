"""The data and starting weights that every contender gets. All is float32."""

import math

import numpy as np

LEARNING_RATE = 0.05
CHAIN_LINKS = 100
CHAIN_OPS = 3 * CHAIN_LINKS + 1


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _layers(*shapes):
    weights = []
    for seed, shape in enumerate(shapes, 1):
        scale = 1 / math.sqrt(math.prod(shape[1:]))
        weights += [normal(*shape, seed=seed) * scale, normal(shape[0], seed=seed) * scale]
    return weights


def chain():
    return normal(16) / 2


def mlp(batch=128):
    """Images, labels, and a weight and a bias for each layer."""
    return normal(batch, 784), np.arange(batch) % 10, _layers((256, 784), (10, 256))


def cnn(batch=64):
    weights = _layers((16, 1, 3, 3), (32, 16, 3, 3), (10, 800))
    return normal(batch, 1, 28, 28), np.arange(batch) % 10, weights


def text(words, shapes):
    """Tokens, the ones that follow them, and weights of the given shapes."""
    tokens = np.random.default_rng(0).integers(words, size=(16, 65))
    weights = [normal(*shape, seed=n) / math.sqrt(shape[-1]) for n, shape in enumerate(shapes)]
    return tokens[:, :-1], tokens[:, 1:].flatten(), weights
