"""The same workloads in the peers that have their own vocabulary."""

import os
from pathlib import Path

import numpy as np

from tools.benchmarks import inputs
from tools.benchmarks.race import Contender


def _chain(x, tanh):
    y = x
    for _ in range(inputs.CHAIN_LINKS):
        y = tanh(y * x + x)
    return y.sum()


def hips_chain():
    import autograd
    import autograd.numpy as anp

    gradient, x = autograd.grad(lambda x: _chain(x, anp.tanh)), inputs.chain()
    return Contender(lambda: gradient(x))


def hips_mlp():
    import autograd
    import autograd.numpy as anp

    images, labels, weights = inputs.mlp()

    @autograd.value_and_grad
    def loss_and_gradients(weights):
        w1, b1, w2, b2 = weights
        scores = anp.dot(anp.maximum(anp.dot(images, w1.T) + b1, 0), w2.T) + b2
        scores = scores - scores.max(1, keepdims=True)
        return anp.mean(anp.log(anp.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels])

    def step():
        loss, gradients = loss_and_gradients(weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= inputs.LEARNING_RATE * gradient
        return loss

    return Contender(step)


def mygrad_chain():
    import mygrad

    x = mygrad.tensor(inputs.chain())

    def step():
        _chain(x, mygrad.tanh).backward()
        return x.grad

    return Contender(step)


def mygrad_training(workload):
    import mygrad
    from mygrad.nnet import conv_nd, max_pool, relu, softmax_crossentropy

    images, labels, weights = getattr(inputs, workload)()
    weights = [mygrad.tensor(weight) for weight in weights]

    def step():
        x = images
        for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            if weight.ndim == 2:
                x = relu(x @ weight.T + bias)
            else:
                x = relu(conv_nd(x, weight, stride=1) + bias.reshape(-1, 1, 1))
                even = x.shape[-1] // 2 * 2  # its pooling refuses a row that is left over
                x = max_pool(x if even == x.shape[-1] else x[..., :even, :even], (2, 2), 2)
        loss = softmax_crossentropy(x.reshape(len(x), -1) @ weights[-2].T + weights[-1], labels)
        loss.backward()
        for weight in weights:
            weight.data -= inputs.LEARNING_RATE * weight.grad
        return loss.item()

    return Contender(step)


def _tinygrad_on_our_driver():
    import pyopencl

    # pyopencl's wheel has an OpenCL loader of its own, which is the one that knows pip's PoCL.
    for loader in Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"):
        os.environ.setdefault("OPENCL_PATH", str(loader))
    os.environ["DEV"] = "CL"
    import tinygrad

    return tinygrad


def tinygrad_training(workload, jit):
    tinygrad = _tinygrad_on_our_driver()
    images, labels, weights = getattr(inputs, workload)()
    images, labels = (tinygrad.Tensor(x).realize() for x in (images, labels.astype(np.int32)))
    weights = [tinygrad.Tensor(weight).realize() for weight in weights]
    optimizer = tinygrad.nn.optim.SGD(weights, inputs.LEARNING_RATE)

    def train():
        x = images
        for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            is_dense = weight.ndim == 2
            x = (
                x.linear(weight.T, bias).relu()
                if is_dense
                else x.conv2d(weight, bias).relu().max_pool2d()
            )
        loss = x.flatten(1).linear(weights[-2].T, weights[-1]).cross_entropy(labels)
        optimizer.zero_grad()
        loss.backward()
        return loss.realize(*optimizer.schedule_step())

    run = tinygrad.TinyJit(train) if jit else train

    def step():
        with tinygrad.Context(TRAINING=1):
            loss = run()
        tinygrad.Device["CL"].synchronize()
        return loss

    return Contender(step, lambda loss: loss.numpy())
