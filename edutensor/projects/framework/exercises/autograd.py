"""Stages 5 and 6: ops that remember how to pass a gradient back, and the backward pass."""

import arrays
import numpy as np
from arrays import elementwise


class Tensor:
    """An Array, and where it came from.

    Each parent is a pair: a tensor that went into the op, and a rule. The rule takes the gradient
    of this tensor and gives that parent's share. Both are Arrays, and the share has the parent's
    shape. A tensor with no parents is a leaf.
    """

    def __init__(self, value, op="", parents=()):
        self.value, self.op, self.parents = value, op, list(parents)
        self.grad = None

    @property
    def shape(self):
        return self.value.shape


def tensor(data):
    return Tensor(arrays.array(data))


# Stage 5: ops and their derivatives. The first is done for you.


def neg(a):
    out = elementwise(np.negative, a.value)
    return Tensor(out, "neg", [(a, lambda grad: elementwise(np.negative, grad))])


def add(a, b):
    """a + b, with broadcasting."""
    # -- solution
    out = elementwise(np.add, a.value, b.value)
    to_a = (a, lambda grad: arrays.sum_to(grad, a.shape))
    to_b = (b, lambda grad: arrays.sum_to(grad, b.shape))
    return Tensor(out, "add", [to_a, to_b])
    # -- end


def mul(a, b):
    """a * b, with broadcasting."""
    # -- solution
    out = elementwise(np.multiply, a.value, b.value)
    to_a = (a, lambda grad: arrays.sum_to(elementwise(np.multiply, grad, b.value), a.shape))
    to_b = (b, lambda grad: arrays.sum_to(elementwise(np.multiply, grad, a.value), b.shape))
    return Tensor(out, "mul", [to_a, to_b])
    # -- end


def exp(a):
    # -- solution
    out = elementwise(np.exp, a.value)
    return Tensor(out, "exp", [(a, lambda grad: elementwise(np.multiply, grad, out))])
    # -- end


def log(a):
    # -- solution
    out = elementwise(np.log, a.value)
    return Tensor(out, "log", [(a, lambda grad: elementwise(np.divide, grad, a.value))])
    # -- end


def relu(a):
    """max(a, 0). At 0 its derivative is 0."""
    # -- solution
    out = elementwise(lambda x: np.maximum(x, 0), a.value)
    to_a = (a, lambda grad: elementwise(lambda g, x: g * (x > 0), grad, a.value))
    return Tensor(out, "relu", [to_a])
    # -- end


def total(a, axes):
    """The sum along a tuple of axes, which stay with size 1."""
    # -- solution
    out = arrays.reduce(np.add, a.value, axes)
    return Tensor(out, "total", [(a, lambda grad: arrays.expand(grad, a.shape))])
    # -- end


def view(a, shape):
    """`arrays.reshape`, as an op."""
    # -- solution
    out = arrays.reshape(a.value, shape)
    return Tensor(out, "view", [(a, lambda grad: arrays.reshape(grad, a.shape))])
    # -- end


def transpose(a, order):
    """`arrays.permute`, as an op."""
    # -- solution
    back = [list(order).index(axis) for axis in range(len(order))]
    out = arrays.permute(a.value, order)
    return Tensor(out, "transpose", [(a, lambda grad: arrays.permute(grad, back))])
    # -- end


def dot(a, b):
    """`arrays.matmul`, as an op."""
    # -- solution
    to_a = (a, lambda grad: arrays.matmul(grad, arrays.permute(b.value, (1, 0))))
    to_b = (b, lambda grad: arrays.matmul(arrays.permute(a.value, (1, 0)), grad))
    return Tensor(arrays.matmul(a.value, b.value), "dot", [to_a, to_b])
    # -- end


# Stage 6: the backward pass


def backward(root):
    """Add the gradient of `root`, which has one element, to the `.grad` of each leaf behind it.

    A `.grad` is None or an Array. Call each rule exactly once, when its tensor's gradient is
    complete. A graph may be thousands of ops deep, which is too deep for recursion.
    """
    # -- solution
    waiting, stack = {root: 0}, [root]  # how many shares each tensor has yet to get
    while stack:
        for parent, _ in stack.pop().parents:
            if parent not in waiting:
                waiting[parent] = 0
                stack.append(parent)
            waiting[parent] += 1
    grads, ready = {root: arrays.Array(np.ones(1), root.shape)}, [root]
    while ready:
        node = ready.pop()
        grad = grads.pop(node)
        if not node.parents:
            node.grad = grad if node.grad is None else elementwise(np.add, node.grad, grad)
        for parent, rule in node.parents:
            share = rule(grad)
            if parent in grads:
                share = elementwise(np.add, grads[parent], share)
            grads[parent] = share
            waiting[parent] -= 1
            if not waiting[parent]:
                ready.append(parent)
    # -- end
