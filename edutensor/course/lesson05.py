"""The checks of lesson 5: what does a training step change?"""

from collections.abc import Callable, Mapping
from typing import Any

import edutensor as et
from edutensor import Tensor, nn, optim
from edutensor.course.checking import exercise, require

__all__ = ["epoch", "layer", "library_epoch", "momentum", "parameter_count", "what_changes"]

_Epoch = Callable[[nn.Module, optim.Optimizer, Tensor, Tensor], object]


@exercise
def parameter_count(learned: int) -> str:
    """How many numbers a 64-32-10 network learns."""
    weights, biases = 64 * 32 + 32 * 10, 32 + 10
    require(learned != 4, "There are four tensors. How many numbers do they hold?")
    require(learned != weights, "Those are the weights. Each layer has biases too.")
    require(
        learned == weights + biases,
        "A Linear has a weight for each pair of an input and an output, and a bias for each "
        "output. A ReLU has nothing to learn.",
    )
    return "They lie in four tensors, and one call of backward finds the gradient of them all."


@exercise
def what_changes(changes: Mapping[str, str]) -> str:
    """Which of a step's four lines change the weights, and which their gradients."""
    truths = {
        "forward": ("neither", "it only reads the weights. What it makes is a loss and a graph."),
        "zero_grad": ("grads", "it forgets what the last backward left, and no more."),
        "backward": (
            "grads",
            "it finds slopes. It knows no learning rate, so can it move anything?",
        ),
        "step": ("weights", "it reads the gradients, and does not clear them."),
    }
    for line, (truth, hint) in truths.items():
        require(
            changes.get(line) in ("weights", "grads", "both", "neither"),
            f'Write "weights", "grads", "both" or "neither" for "{line}".',
        )
        require(changes[line] == truth, f'Think again about "{line}": {hint}')
    return "Only one line of the four learns anything. `.grad` is how backward talks to it."


@exercise
def layer(dense: Callable[[int, int], nn.Module]) -> str:
    """A module that computes `x @ weight + bias`, and lists both as parameters."""
    module = dense(3, 2)
    parameters = dict(module.named_parameters())
    require(
        set(parameters) == {"weight", "bias"},
        f"The layer's parameters are {list(parameters)}, and should be weight and bias. "
        "`requires_grad` is not enough: only an nn.Parameter that is assigned to `self` is filed.",
    )
    weight, bias = parameters["weight"], parameters["bias"]
    require(
        (weight.shape, bias.shape) == ((3, 2), (2,)),
        "Keep the shapes that you were given: (inputs, outputs) and (outputs,).",
    )
    with et.no_grad():
        weight.copy_(et.arange(6.0).reshape(3, 2))
        bias.copy_(et.tensor([10.0, -90.0]))
    x = et.arange(12.0).reshape(4, 3)
    result = module(x)
    require(
        et.is_tensor(result) and result.shape == (4, 2),
        "For a (4, 3) batch and a (3, 2) weight, `forward` must return a (4, 2) tensor.",
    )
    require(
        not et.allclose(result, x @ weight),
        "The bias is left out. It starts at zero, but it cannot learn unless it is used.",
    )
    require(
        et.allclose(result, x @ weight + bias),
        "Each output must be a weighted sum of the inputs, plus its bias, and nothing else.",
    )
    result.sum().backward()
    require(
        weight.grad is not None and bias.grad is not None,
        "The values are right, but something cuts the graph on the way to a parameter.",
    )
    return "You wrote no backward. The ops in `forward` bring their own rules."


@exercise
def momentum(optimizer_class: Callable[..., Any]) -> str:
    """An optimizer whose steps are those of SGD with momentum."""
    parameter, twin = (nn.Parameter(et.tensor([8.0])) for _ in range(2))
    optimizer = optimizer_class([twin, parameter], lr=0.25, momentum=0.5)
    path = []
    for grad in (4.0, 2.0, -8.0):
        parameter.grad, twin.grad = et.tensor([grad]), et.tensor([grad])
        optimizer.step()
        path.append(parameter.item())
        require(
            path[0] != 8,
            "The parameter did not move. `parameter = ...` only points a name at a new tensor, "
            "and the model keeps the old one. Change it in place.",
        )
        require(
            twin.item() == parameter.item(),
            "Two equal parameters with equal gradients have come apart. Update each one inside "
            "the loop, with its own velocity.",
        )
    require(path[0] < 8, "That goes uphill. The gradient points to where the loss grows.")
    require(
        path != [7, 6.5, 8.5],
        "The first step is right, but then the velocity is forgotten. `velocity = ...` leaves the "
        "tensor in `self.velocities` at zero. Change that one in place too.",
    )
    require(
        path == [7, 6, 7.5],
        "From 8, with lr=0.25, momentum=0.5 and gradients 4, 2, -8, the parameter should go to "
        f"[7, 6, 7.5], but it went to {[round(value, 3) for value in path]}. Follow the formula "
        "term by term: scale the old velocity by `self.momentum` before you add the gradient, and "
        "subtract `self.lr` times the new one.",
    )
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


@exercise
def epoch(train_epoch: _Epoch) -> str:
    """A loop in which each step follows the gradient of its own batch alone."""
    answer = _weights_after(train_epoch)
    require(
        not et.equal(answer, _weights_after(lambda *_: None)),
        "The weights did not move. `step` needs the gradients that `backward` has just left.",
    )
    require(
        et.allclose(answer, _weights_after(library_epoch), atol=1e-5),
        "Each step should follow the gradient of its own batch alone. But `backward` adds to "
        "`.grad`, so what is still in there from the batches before?",
    )
    return "Unless `.grad` is cleared for each batch, every step repeats the steps before it."


def _weights_after(train_epoch: _Epoch) -> Tensor:
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    generator = et.Generator().manual_seed(5)
    for parameter in model.parameters():
        nn.init.uniform_(parameter, -0.2, 0.2, generator=generator)
    images, labels = et.rand(192, 64, generator=generator), et.arange(192) % 10
    train_epoch(model, optim.SGD(model.parameters(), lr=0.5), images, labels)
    return et.cat([parameter.detach().flatten() for parameter in model.parameters()])
