"""The checks of lesson 5: what does a training step change?"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import edutensor as et
from edutensor import Tensor, nn, optim
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import (
    KEEP_THE_GRAPH,
    chosen,
    contrast,
    expect,
    number_from,
    predicted,
    same,
    shown,
    tensor_from,
)

__all__ = ["epoch", "layer", "library_epoch", "momentum", "parameter_count", "what_changes"]

_Epoch = Callable[[nn.Module, optim.Optimizer, Tensor, Tensor], object]


@exercise
def parameter_count(learned: int) -> str:
    """How many numbers a 64-32-10 network learns."""
    weights, biases = 64 * 32 + 32 * 10, 32 + 10
    predicted(
        "learned",
        learned,
        weights + biases,
        (4, "there are four tensors. How many numbers do they hold?"),
        (weights, "those are the weights. Each layer has biases too."),
        (weights + 2, "a layer has a bias for each output, and not just one."),
        (weights + 64 + 32, "a layer has a bias for each output, and not for each input."),
        how="A Linear has a weight for each pair of an input and an output, and a bias for each "
        "output. A ReLU has nothing to learn.",
    )
    return "They lie in four tensors, and one call of backward finds the gradient of them all."


@exercise
def what_changes(changes: Mapping[str, str]) -> str:
    """Which of a step's four lines change the weights, and which their gradients."""
    truths = {
        "forward": ("neither", "It only reads the weights, and produces a loss and a graph."),
        "zero_grad": ("grads", "It clears the gradients of the last backward, and nothing else."),
        "backward": ("grads", "It adds to `.grad`. It does not change the weights."),
        "step": ("weights", "It moves the weights by their gradients, and does not clear those."),
    }
    for line, (truth, reason) in truths.items():
        chosen(changes, line, ("weights", "grads", "both", "neither"), truth, reason)
    return "Only `step` changes the weights. It reads the gradients that backward left in `.grad`."


@exercise
def layer(dense: Callable[[int, int], nn.Module]) -> str:
    """A module that computes `x @ weight + bias`, and lists both as parameters."""
    for rows, inputs, outputs in ((2, 3, 4), (3, 2, 2)):
        name = f"Dense({inputs}, {outputs})"
        with tried(f"In `{name}`"):
            module = dense(inputs, outputs)
        weight, bias = _weight_and_bias(module)
        expect(
            f"In `{name}`, the pair of shapes",
            (tuple(weight.shape), tuple(bias.shape)),
            ((inputs, outputs), (outputs,)),
            (((outputs, inputs), (outputs,)), "Keep the shapes that you were given."),
        )
        require(
            weight.min() < weight.max(),
            "All the weights start out equal, so all outputs would learn the same. Wrap the random "
            "`weight` that you were given.",
        )
        with et.no_grad():
            weight.copy_(et.arange(inputs * outputs).reshape(inputs, outputs) - 2)
            bias.copy_(et.arange(outputs) * 100 - 90)
        x = et.arange(1.0, rows * inputs + 1).reshape(rows, inputs)
        with tried(f"With a batch of shape {tuple(x.shape)} in `{name}`", KEEP_THE_GRAPH):
            result = tensor_from("forward", module(x))
        expect(
            f"With x = {shown(x)}, weight = {shown(weight)} and bias = {shown(bias)}, the output",
            result,
            x @ weight + bias,
            (x @ weight, "The bias is left out. It starts at zero, but must be used to learn."),
            ((x @ weight + bias).relu(), "That has a ReLU, which is a layer of its own."),
        )
        if result.requires_grad:
            result.sum().backward()
        require(
            weight.grad is not None and bias.grad is not None,
            "The values are right, but something cuts the graph on the way to a parameter.",
        )
    return "You wrote no backward. The ops in `forward` have their own derivatives."


def _weight_and_bias(module: nn.Module) -> tuple[Tensor, Tensor]:
    parameters = dict(module.named_parameters())
    for name in ("weight", "bias"):
        require(
            name in parameters or not et.is_tensor(vars(module).get(name)),
            f"`self.{name}` is a plain tensor. `requires_grad` is not enough: only an nn.Parameter "
            "is registered.",
        )
    expect(
        "The list of the layer's parameters",
        sorted(parameters, reverse=True),
        ["weight", "bias"],
        ([], "A Parameter is registered when it is assigned to an attribute of `self`."),
    )
    return parameters["weight"], parameters["bias"]


@exercise
def momentum(optimizer_class: Callable[..., Any]) -> str:
    """An optimizer whose steps are those of SGD with momentum."""
    for lr, decay, grads in ((0.25, 0.5, [4.0, 2.0, -8.0]), (0.1, 0.9, [-1.0, 3.0, 5.0, 2.0])):
        parameters = [nn.Parameter(et.full(shape, 8.0)) for shape in ((1,), (2, 2))]
        optimizer = optimizer_class(parameters, lr=lr, momentum=decay)
        found, velocities = [], [0.0]
        for grad in grads:
            for parameter in parameters:
                parameter.grad = et.full_like(parameter, grad)
            optimizer.step()
            found.append([parameter.mean().item() for parameter in parameters])
            velocities.append(decay * velocities[-1] + grad)
        first, last = np.transpose(found)
        moves = lr * np.array(velocities[1:])
        require(
            not (same(last, 8 - moves.cumsum()) and (first == 8).all()),
            "Only the last of two parameters moves. Update each one inside the loop.",
        )
        mistakes = [
            (
                0 * moves,
                "The parameter did not move, so nothing writes to it in place. `parameter = ...` "
                "would only point a name at a new tensor, while the model keeps the old one.",
            ),
            (
                -moves,
                "That increases the loss. The gradient points to where the loss grows, so "
                "subtract.",
            ),
            (
                lr * np.array(grads),
                "Those are the steps of plain descent, so the velocity is forgotten. The tensor in "
                "`self.velocities` must change, which `velocity = ...` would not do.",
            ),
            (decay * moves, "Follow the formula term by term: only the old velocity is scaled."),
            (lr * np.array(velocities[:-1]), "Each move comes a step late. Update v before p."),
            (moves / lr, "The learning rate is left out."),
        ]
        case = f"From 8, with lr={lr}, momentum={decay} and the gradients {shown(grads)}"
        paths = [(8 - wrong.cumsum(), words) for wrong, words in mistakes]
        for path in (first, last):
            expect(f"{case}, a parameter's path", path, 8 - moves.cumsum(), *paths)
    return "Those are exactly the steps of `optim.SGD` with momentum."


def library_epoch(
    model: nn.Module, optimizer: optim.Optimizer, images: Tensor, labels: Tensor
) -> float:
    """One pass over the data in batches of 64. Returns the last batch's loss."""
    for batch, answers in zip(images.split(64), labels.split(64), strict=True):
        loss = nn.functional.cross_entropy(model(batch), answers)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return float(loss.item())


class _Run(optim.SGD):
    """One epoch on four batches, as its optimizer saw it: the gradients that each step followed."""

    def __init__(self, train_epoch: _Epoch) -> None:
        et.manual_seed(5)
        model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
        super().__init__(model.parameters(), lr=0.5)
        self.learned = list(model.parameters())
        self.followed: list[Tensor] = []
        self.result = train_epoch(model, self, et.rand(200, 64), et.arange(200) % 10)

    def step(self, *args: Any, **kwargs: Any) -> Any:
        grads = [et.zeros_like(p) if p.grad is None else p.grad for p in self.learned]
        self.followed.append(et.cat([grad.flatten() for grad in grads]))
        return super().step(*args, **kwargs)


@exercise
def epoch(train_epoch: _Epoch) -> str:
    """A loop in which each step follows the gradient of its own batch alone."""
    once = "A graph can be used for only one backward. Each batch needs a forward pass of its own."
    with tried("On 200 images", {"retain_graph": once}):
        run = _Run(train_epoch)
    right = _Run(library_epoch)
    what = "With 4 batches, the number of calls of `optimizer.step()`"
    hint = "Each batch gets one step, so that line belongs in the loop, and `return` after it."
    expect(what, len(run.followed), len(right.followed), hint=hint)
    for number, (found, truth) in enumerate(zip(run.followed, right.followed, strict=True)):
        require(
            found.any(),
            f"In step {number + 1} the weights did not move, as there were no gradients. `step` "
            "needs those that `backward` has just left.",
        )
        require(
            not (number and et.allclose(found, truth + right.followed[number - 1], atol=1e-5)),
            "Each step should follow the gradient of its own batch alone. But `backward` adds to "
            "`.grad`, so what is still in there from the batch before?",
        )
        require(
            et.allclose(found, truth, atol=1e-5),
            contrast(f"In step {number + 1}, the last bias's gradient", found[-10:], truth[-10:]),
        )
    expect("The last batch's loss", number_from("train_epoch", run.result), right.result)
    return "Unless `.grad` is cleared for each batch, every step repeats the steps before it."
