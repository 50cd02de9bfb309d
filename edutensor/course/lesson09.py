"""The checks of lesson 9, on what holds memory: the graph, a loop, and an allocator's cache."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import edutensor as et
from edutensor import Tensor, nn
from edutensor.course.checking import exercise, require

__all__ = ["caching_allocator", "checkpointed", "lean_evaluation", "memory_held"]

_T = TypeVar("_T")
_DEVICE = "sim:1"  # the lesson's own tensors are on sim:0
_ROWS, _WIDTH = 512, 8
_OUTPUT_BYTES = _ROWS * _WIDTH * 4


@exercise
def memory_held(answers: Mapping[str, int]) -> str:
    """How many tensors of the size of `x` each of five losses keeps alive."""
    cases: dict[str, tuple[Callable[[Tensor], Tensor], str]] = {
        "(x + 1 + x).sum()": (
            lambda x: (x + 1 + x).sum(),
            "The graph keeps what a derivative needs, not every result. What does `grad` need?",
        ),
        "x.exp().sum()": (
            lambda x: x.exp().sum(),
            "No variable holds the result of exp, but its derivative needs it.",
        ),
        "x.sin().sum()": (
            lambda x: x.sin().sum(),
            "sin saves its input. Saving makes no copy, and that input is there anyway.",
        ),
        "x.sin().sin().sin().sum()": (
            lambda x: x.sin().sin().sin().sum(),
            "Each sin saves its input. The first input is x, and nobody saves the last result.",
        ),
        "((x + 1) * (x + 2)).sum()": (
            lambda x: ((x + 1) * (x + 2)).sum(),
            "A product saves both of its factors, and not its result.",
        ),
    }
    x = et.ones(_ROWS, _WIDTH, device=_DEVICE, requires_grad=True)
    for code, (loss_of, reason) in cases.items():
        with et.record(values=False) as rec:
            loss = loss_of(x)
        held = sum(s.nbytes for s in rec.log.storages if s.born is not None and s.died is None)
        del loss
        require(answers[code] == held // _OUTPUT_BYTES, f"Think again about `{code}`. {reason}")
    return "A loss of 4 bytes holds whatever the derivatives behind it will need."


def _layers(depth: int) -> nn.Sequential:
    layers = [nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.Tanh()) for _ in range(depth)]
    for layer in layers:
        # Weights of this size keep the gradients of the first layers from fading to nothing.
        nn.init.normal_(next(layer.parameters()), std=0.5)
    return nn.Sequential(*layers).to(_DEVICE)


def _with_peak(run: Callable[[], _T]) -> tuple[_T, float]:
    """A function's result, and the most memory that it added, in outputs of one layer."""
    with et.record(values=False) as rec:
        result = run()
    start = sum(device.allocated for device in rec.log.devices if device.name == _DEVICE)
    peak = max((event.allocated for event in rec.events if event.device == _DEVICE), default=0)
    return result, (peak - start) / _OUTPUT_BYTES


@exercise
def lean_evaluation(mean_loss: Callable[[nn.Module, Sequence[Tensor]], float]) -> str:
    """The mean loss over batches, in memory that grows neither with them nor with the depth."""

    def peak(depth: int, count: int) -> float:
        model = _layers(depth)
        batches = [et.randn(_ROWS, _WIDTH, device=_DEVICE) for _ in range(count)]
        found, most = _with_peak(lambda: mean_loss(model, batches))
        expected = sum(model(x).pow(2).mean().item() for x in batches) / count
        require(math.isclose(found, expected, rel_tol=1e-4), "The mean loss itself has changed.")
        require(
            all(each.requires_grad and each.grad is None for each in model.parameters()),
            "An evaluation must leave the model as it was, ready to train on: its parameters "
            "still want gradients, and have got none.",
        )
        return most

    small = peak(3, 2)
    require(
        peak(3, 4) < small + 1,
        "The peak grows with the number of batches. `total` has a grad_fn, which leads to every "
        "batch's graph and to all that it saved.",
    )
    require(
        peak(8, 2) < small + 1,
        "The leak is gone, but the peak still grows with the depth: each batch builds a graph and "
        "saves activations for a backward pass that never comes. Don't build it at all: inside "
        "`with et.no_grad():`, ops leave no nodes.",
    )
    return "With no graph, each layer's input is freed as soon as its output exists."


@exercise
def checkpointed(forward: Callable[[nn.Sequential, Tensor], Tensor]) -> str:
    """The gradients of 16 layers, in the memory of 12 of their outputs."""
    layers, x = _layers(16), et.randn(_ROWS, _WIDTH, device=_DEVICE)
    parameters = list(layers.parameters())
    expected = et.autograd.grad(layers(x).sum(), parameters)
    require(
        et.allclose(forward(layers, x), layers(x)),
        "The output has changed. Run every layer once, in order, each on the result before.",
    )
    _, peak = _with_peak(lambda: forward(layers, x).sum().backward())
    found = [parameter.grad for parameter in parameters if parameter.grad is not None]
    require(
        len(found) == len(expected),
        "Some layers get no gradient. `no_grad` and `detach` save memory by cutting the graph, "
        "where a checkpoint keeps it.",
    )
    require(
        all(
            b is not None and et.allclose(a, b, 1e-4, 1e-4)
            for a, b in zip(found, expected, strict=True)
        ),
        "The output is right and the gradients are wrong, so a segment ran other layers the second "
        "time. A lambda reads the loop's variable when it is called, by which time the loop is "
        "over. Pass the slice itself.",
    )
    if peak > 12:
        before = et.memory_stats(_DEVICE).allocated
        output = forward(layers, x)
        kept = (et.memory_stats(_DEVICE).allocated - before) // output.storage().nbytes()
        cause = (
            f"The forward pass alone keeps {kept}: the segments are too short, or there are none."
            if kept > 6
            else "A segment is too long: in backward, all of it is restored at once."
        )
        raise AssertionError(f"The peak is {peak:.1f} outputs, and the limit is 12. {cause}")
    return f"The same gradients, with a peak of {peak:.1f} outputs."


@dataclass(eq=False)
class _Block:
    nbytes: int


class _Driver:
    """Has 4,096 bytes, and knows which of its blocks are out."""

    def __init__(self) -> None:
        self.out: set[_Block] = set()

    def reserved(self) -> int:
        return sum(block.nbytes for block in self.out)

    def allocate(self, nbytes: int) -> _Block:
        if self.reserved() + nbytes > 4096:
            raise et.OutOfMemoryError("The driver has no room.")
        self.out.add(block := _Block(nbytes))
        return block

    def free(self, block: _Block) -> None:
        require(block in self.out, "A block went back to the driver twice.")
        self.out.remove(block)


@exercise
def caching_allocator(make_cache: Callable[[Any], Any]) -> str:
    """An allocator that reuses freed blocks, and gives them up when its driver runs out."""
    cache = make_cache(driver := _Driver())
    first = cache.allocate(1000)
    require(first in driver.out, "`allocate` must return the block that it got from the driver.")
    require(first.nbytes == 1024, "Ask the driver for the rounded size, and look that up too.")
    cache.free(first)
    require(first in driver.out, "`free` gave the block to the driver. A cache has to keep it.")
    again, other = cache.allocate(900), cache.allocate(900)
    require(again is first, "An idle block of 1,024 bytes was not reused for a request of 900.")
    require(
        other is not again,
        "One block went to two live tensors, which will overwrite each other. Take it out of the "
        "cache when you hand it out.",
    )
    small = {cache.allocate(1), cache.allocate(512)}
    for block in small:
        cache.free(block)
    require(
        {cache.allocate(512), cache.allocate(512)} == small,
        "Two blocks of one size were freed, and not both were reused. Keep them all.",
    )
    for block in (*small, other):
        cache.free(block)
    cache.empty_cache()
    require(
        driver.out == {again},
        "After `empty_cache` the driver must have every idle block back, several of one size too, "
        "and none that is in use. Forgetting a block does not free it, and a loop over a list "
        "skips entries if you remove some on the way.",
    )
    require(
        (fresh := cache.allocate(900)) in driver.out,
        "A block that went back to the driver was still in the cache, and was handed out.",
    )
    cache.free(fresh)
    large = cache.allocate(1500)
    require(large.nbytes >= 1500, "A request of 1,500 bytes was given a smaller block.")
    cache.free(large)
    try:
        last = cache.allocate(3000)
    except et.OutOfMemoryError:
        raise AssertionError(
            "A request failed while idle blocks of another size took up the room. Catch the "
            "driver's error, empty the cache, and ask once more."
        ) from None
    require(last in driver.out, "After emptying the cache, return the block that you then get.")
    require(last.nbytes == 3072, "Ask for the rounded size the second time too.")
    try:
        cache.allocate(512)
    except RecursionError:
        raise AssertionError(
            "When the memory is really full, this asks for ever. Ask the driver just once more."
        ) from None
    except et.OutOfMemoryError:
        return "It reuses blocks, lends none twice, and fails only when memory is really full."
    raise AssertionError("When the memory is really full, let the driver's error through.")
