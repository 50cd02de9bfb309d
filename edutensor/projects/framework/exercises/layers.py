"""Stages 7 to 10: convolution, layers, Adam, and a network that reads digits."""

import math

import arrays
import autograd
import numpy as np
from arrays import Array, elementwise
from autograd import Tensor, tensor

# Stage 7: convolution


def windows(images, size):
    """An op that gives every size × size window of images of shape (n, channels, height, width).

    Its value is a view, of shape (n, rows, columns, channels, size, size), where rows is
    height - size + 1. Element [n, r, c, k, i, j] is images[n, k, r + i, c + j].

    A pixel lies in several windows, so its gradient is a sum. `np.add.at(flat, places, values)`
    adds values at places, also where those repeat.
    """

    # -- solution
    def slide(a):
        (n, channels, height, width), (image, channel, down, across) = a.shape, a.strides
        shape = n, height - size + 1, width - size + 1, channels, size, size
        return Array(a.buffer, shape, (image, down, across, channel, down, across), a.offset)

    def to_images(grad):
        sums = Array(np.zeros(images.value.size), images.shape)
        np.add.at(sums.buffer, arrays.positions(slide(sums)), grad.flat())
        return sums

    return Tensor(slide(images.value), "windows", [(images, to_images)])
    # -- end


def conv2d(images, weight):
    """Filters of shape (filters, channels, size, size) give (n, filters, rows, columns).

    Build it from `windows` and the ops of stage 5, and it needs no derivative of its own.
    """
    # -- solution
    filters, channels, size, _ = weight.shape
    patches = windows(images, size)
    n, rows, columns = patches.shape[:3]
    depth = channels * size * size
    matrix = autograd.view(patches, (n * rows * columns, depth))
    out = autograd.dot(matrix, autograd.transpose(autograd.view(weight, (filters, depth)), (1, 0)))
    return autograd.transpose(autograd.view(out, (n, rows, columns, filters)), (0, 3, 1, 2))
    # -- end


# Stage 8: layers and a loss


class Linear:
    """`self.weight` is (inputs, outputs), drawn from a normal distribution with a deviation of
    sqrt(2 / inputs). `self.bias` is (outputs,), and zero. `random` is a numpy Generator."""

    def __init__(self, inputs, outputs, random):
        # -- solution
        self.weight = tensor(random.normal(0, math.sqrt(2 / inputs), (inputs, outputs)))
        self.bias = tensor(np.zeros(outputs))
        # -- end

    def forward(self, x):
        # -- solution
        return autograd.add(autograd.dot(x, self.weight), self.bias)
        # -- end


class Conv2d:
    """The same, with a weight of (filters, channels, size, size) and a bias of (filters,).

    For the deviation, `inputs` is channels * size * size.
    """

    def __init__(self, channels, filters, size, random):
        # -- solution
        deviation = math.sqrt(2 / (channels * size * size))
        self.weight = tensor(random.normal(0, deviation, (filters, channels, size, size)))
        self.bias = tensor(np.zeros(filters))
        # -- end

    def forward(self, x):
        # -- solution
        bias = autograd.view(self.bias, (*self.bias.shape, 1, 1))
        return autograd.add(conv2d(x, self.weight), bias)
        # -- end


def cross_entropy(scores, labels):
    """The mean of -log(softmax(scores)[label]), as a Tensor of shape ().

    `scores` is (n, classes), and `labels` is a flat numpy array of n ints. A score may be 1000.
    You may build a one-hot matrix in numpy, and hand it to `tensor`.
    """
    # -- solution
    n, classes = scores.shape
    largest = Tensor(arrays.reduce(np.maximum, scores.value, (1,)))
    shifted = autograd.add(scores, autograd.neg(largest))
    log_total = autograd.log(autograd.total(autograd.exp(shifted), (1,)))
    surprises = autograd.add(log_total, autograd.neg(shifted))
    weighted = autograd.mul(surprises, tensor(np.eye(classes)[labels] / n))
    return autograd.view(autograd.total(weighted, (0, 1)), ())
    # -- end


# Stage 9: Adam


class Adam:
    """For each parameter with a gradient g, at its t-th step, from t = 1, with m = v = 0 at first:

    m = 0.9 m + 0.1 g,  v = 0.999 v + 0.001 g²,
    value = value - lr * (m / (1 - 0.9^t)) / (sqrt(v / (1 - 0.999^t)) + 1e-8).
    """

    def __init__(self, parameters, lr):
        # -- solution
        self.parameters, self.lr = list(parameters), lr
        self.state = dict.fromkeys(self.parameters, (0, 0.0, 0.0))
        # -- end

    def step(self):
        """Give each parameter that has a gradient its new `.value`, and set its `.grad` to None."""
        # -- solution
        for p in self.parameters:
            if p.grad is None:
                continue
            (t, m, v), g = self.state[p], p.grad.flat()
            t, m, v = self.state[p] = t + 1, 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            change = self.lr * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            p.value = elementwise(np.subtract, p.value, Array(change, p.shape))
            p.grad = None
        # -- end


# Stage 10: read the digits


def train(images, labels, random, report):
    """Train a network with at least one convolution, and return it as a function.

    `images` is a numpy array of (n, 1, 8, 8), and `labels` one of n ints. Call `report(loss)` with
    a Python float after each step. The function that you return takes a Tensor of images, and
    gives a Tensor of 10 scores for each. 8 filters of 3 × 3, ReLU and a linear layer are enough,
    in 5 epochs of shuffled batches of 32 at a rate of 0.01.
    """
    # -- solution
    conv, head = Conv2d(1, 8, 3, random), Linear(8 * 6 * 6, 10, random)
    optimizer = Adam([conv.weight, conv.bias, head.weight, head.bias], 0.01)

    def network(x):
        features = autograd.relu(conv.forward(x))
        return head.forward(autograd.view(features, (x.shape[0], 8 * 6 * 6)))

    for _ in range(5):
        order = random.permutation(len(images))
        for start in range(0, len(images), 32):
            rows = order[start : start + 32]
            loss = cross_entropy(network(tensor(images[rows])), labels[rows])
            autograd.backward(loss)
            optimizer.step()
            report(float(loss.value.flat()[0]))
    return network
    # -- end
