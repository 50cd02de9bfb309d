"""The checks of lesson 9, on what holds memory: the graph, a loop, and an allocator's cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import edutensor as et
import edutensor_meta
from edutensor import Tensor, nn
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import (
    Mistake,
    contrast,
    expect,
    number_from,
    predicted,
    returned,
    tensor_from,
)

__all__ = [
    "caching_allocator",
    "checkpointed",
    "giant_fits",
    "giant_step",
    "lean_evaluation",
    "memory_held",
]

_DEVICE = "sim:1"  # the lesson's own tensors are on sim:0
_ROWS, _WIDTH = 512, 8
_OUTPUT_BYTES = _ROWS * _WIDTH * 4


@exercise
def memory_held(answers: Mapping[str, int]) -> str:
    """How many tensors of the size of `x` each of five losses keeps alive."""
    cases: dict[str, tuple[Callable[[Tensor], Tensor], str]] = {
        "(x + 1 + x).sum()": (
            lambda x: (x + 1 + x).sum(),
            "The graph keeps what a derivative needs, not every result, and `+` needs nothing.",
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
            "Each sin saves its input. The first input is x, and no op saves the last result.",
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
        expect(f"The answer for `{code}`", answers.get(code), held // _OUTPUT_BYTES, hint=reason)
    return "A loss of 4 bytes keeps alive everything that its backward pass will need."


class _Tanh(nn.Tanh):
    """Counts how often it runs."""

    runs = 0

    def forward(self, x: Tensor) -> Tensor:
        self.runs += 1
        return super().forward(x)


def _layers(depth: int) -> nn.Sequential:
    layers = [nn.Sequential(nn.Linear(_WIDTH, _WIDTH), _Tanh()) for _ in range(depth)]
    for layer in layers:
        # Weights of this size keep the gradients of the first layers from fading to nothing.
        nn.init.normal_(next(layer.parameters()), std=0.5)
    return nn.Sequential(*layers).to(_DEVICE)


def _peak(rec: et.Recording) -> float:
    """The most memory that a recording added, in outputs of one layer."""
    start = sum(device.allocated for device in rec.log.devices if device.name == _DEVICE)
    changes = [e for e in rec.events if e.device == _DEVICE and e.storage is not None]
    return (max((event.allocated for event in changes), default=start) - start) / _OUTPUT_BYTES


@exercise
def lean_evaluation(mean_loss: Callable[[nn.Module, Sequence[Tensor]], float]) -> str:
    """The mean loss over batches, in memory that grows neither with them nor with the depth."""

    def measured(depth: int, count: int) -> tuple[float, bool]:
        """The peak, and whether a graph was built."""
        model, case = _layers(depth), f"With {count} batches and {depth} layers"
        batches = [et.randn(_ROWS, _WIDTH, device=_DEVICE) for _ in range(count)]
        losses = [model(x).pow(2).mean().item() for x in batches]
        with tried(case), et.record(values=False) as rec:
            found = number_from("mean_loss", mean_loss(model, batches))
        last_only = losses[-1] / count, "Only the last batch counts."
        expect(f"{case}, the mean loss", found, sum(losses) / count, last_only)
        as_it_was = "An evaluation must leave the model as it was, but its parameters"
        for each in model.parameters():
            require(each.requires_grad, f"{as_it_was} no longer require gradients.")
            require(each.grad is None, f"{as_it_was} now hold gradients. It needs no `backward`.")
        require(
            et.is_grad_enabled(),
            "Gradients are still switched off afterwards, so training would fail. A `with` block "
            "switches them on again.",
        )
        return _peak(rec), any(event.tracked for event in rec.events)

    (small, _), (long, is_tracked), (deep, _) = measured(3, 2), measured(3, 4), measured(8, 2)
    kept = " A result that has a grad_fn keeps its batch's graph, and all that it saved."
    require(
        long < small + 1,
        f"The peak grows with the number of batches: from {small:.1f} layer outputs for 2, to "
        f"{long:.1f} for 4.{kept if is_tracked else ''}",
    )
    built = (
        " Each batch builds a graph, and saves activations for a backward pass that never comes. "
        "Don't build it at all: inside `with et.no_grad():`, ops leave no nodes."
    )
    require(
        deep < small + 1,
        f"The leak is gone, but the peak still grows with the depth: from {small:.1f} layer "
        f"outputs for 3 layers, to {deep:.1f} for 8.{built if is_tracked else ''}",
    )
    return "With no graph, each layer's input is freed as soon as its output exists."


@exercise
def checkpointed(forward: Callable[[nn.Sequential, Tensor], Tensor]) -> str:
    """The gradients of 16 layers, in the memory of 12 of their outputs."""
    layers, x = _layers(16), et.randn(_ROWS, _WIDTH, device=_DEVICE)
    counters = [module for module in layers.modules() if isinstance(module, _Tanh)]

    def runs() -> list[int]:
        """How often each layer has run since this was last called."""
        return [vars(counter).pop("runs", 0) for counter in counters]

    before = et.memory_stats(_DEVICE).allocated
    output = tensor_from("thrifty_forward", forward(layers, x))
    kept = (et.memory_stats(_DEVICE).allocated - before) // _OUTPUT_BYTES
    require((ran := runs()) == [1] * 16, f"Each layer should run once, but the counts are {ran}.")
    truth = layers(x)
    facts = contrast("The output", output.flatten(), truth.flatten())
    is_right = output.shape == truth.shape and et.allclose(output, truth)
    require(is_right, f"{facts} Each layer takes the result of the one before.")
    parameters = dict(layers.named_parameters())
    expected: Any = et.autograd.grad(truth.sum(), list(parameters.values()))
    cut = "`no_grad` and `detach` save memory by cutting the graph, where a checkpoint keeps it."
    require(output.requires_grad, f"The output has no gradient. {cut}")
    del output, truth
    runs()

    with et.record(values=False) as rec:
        forward(layers, x).sum().backward()
    ran = runs()
    for (name, parameter), grad in zip(parameters.items(), expected, strict=True):
        if parameter.grad is None:
            raise AssertionError(f"`{name}` gets no gradient. {cut}")
        if not et.allclose(parameter.grad, grad, 1e-4, 1e-4):
            require(
                ran[0] != 1 or ran[-1] <= 2,
                "The output is right, but its gradients are not. In backward the segments ran the "
                f"wrong layers: the counts of runs are {ran}. A lambda reads the loop's variable "
                "when it is called, by which time the loop is over. Pass the slice itself.",
            )
            raise AssertionError(contrast(f"The gradient of `{name}`", parameter.grad, grad))

    if (peak := _peak(rec)) > 12:
        cause = (
            f"The forward pass alone keeps {kept}: the segments are too short, or there are none."
            if kept > 6
            else f"Backward adds {peak - kept:.1f} at once, so a segment is too long."
        )
        raise AssertionError(f"The peak is {peak:.1f} outputs, and the limit is 12. {cause}")
    return f"The same gradients, with a peak of {peak:.1f} outputs."


@dataclass(eq=False)
class _Block:
    nbytes: int


class _Driver:
    """A driver with 4,096 bytes, which tracks the blocks that are allocated."""

    def __init__(self) -> None:
        self.out: set[_Block] = set()
        self.refusals = 0

    def reserved(self) -> int:
        return sum(block.nbytes for block in self.out)

    def allocate(self, nbytes: int) -> _Block:
        if self.reserved() + nbytes > 4096:
            self.refusals += 1
            endless = "When the memory is really full, this retries forever. Retry only once."
            require(self.refusals < 50, endless)
            raise et.OutOfMemoryError("The driver has no room.")
        self.out.add(block := _Block(nbytes))
        return block

    def free(self, block: _Block) -> None:
        require(isinstance(block, _Block), f"The driver takes back one block, not {block!r:.60}.")
        require(block in self.out, "A block went back to the driver twice.")
        self.out.remove(block)


@exercise
def caching_allocator(make_cache: Callable[[Any], Any]) -> str:
    """An allocator that reuses freed blocks, and gives them up when its driver runs out."""
    cache = make_cache(driver := _Driver())

    def allocate(nbytes: int, when: str = "") -> _Block:
        block = returned("allocate", cache.allocate(nbytes), _Block, f"a block{when}")
        require(
            block in driver.out,
            "A block that went back to the driver was still in the cache, and was handed out.",
        )
        expect(
            f"The size of the block for {nbytes:,} bytes{when}",
            block.nbytes,
            (nbytes + 511) // 512 * 512,
            (nbytes, "Ask the driver for the rounded size, and look that up too."),
        )
        return block

    cache.free(first := allocate(1000))
    require(first in driver.out, "`free` gave the block to the driver. A cache has to keep it.")
    again, other = allocate(900), allocate(900)
    require(again is first, "An idle block of 1,024 bytes was not reused for a request of 900.")
    require(
        other is not again,
        "One block went to two live tensors, which will overwrite each other. Take it out of the "
        "cache when you hand it out.",
    )
    small = {allocate(1), allocate(512)}
    for block in small:
        cache.free(block)
    require(
        {allocate(512), allocate(512)} == small,
        "Two blocks of one size were freed, and not both were reused. Keep them all.",
    )
    for block in (idle := {*small, other}):
        cache.free(block)
    cache.empty_cache()
    require(again in driver.out, "`empty_cache` gave the driver a block that a tensor still uses.")
    left = idle & driver.out
    require(
        left != idle,
        "`empty_cache` gave the driver none of 3 idle blocks. Forgetting a block does not free it.",
    )
    few = f"After `empty_cache` the driver should have 3 idle blocks back, but has {3 - len(left)}."
    require(
        not (len(left) == 1 and left < small),
        f"{few} Of two of one size, one was left behind. Free them all, and note that a loop over "
        "a list skips entries if you remove some on the way.",
    )
    require(not left, few)
    cache.free(fresh := allocate(900))
    cache.free(allocate(1500))
    require(
        fresh in driver.out,
        "An idle block went back although the driver had room. Keep it until there is none.",
    )
    try:
        allocate(3000, ", the second time too")
    except et.OutOfMemoryError:
        raise AssertionError(
            "A request failed while idle blocks of another size took up the room. Catch the "
            "driver's error, empty the cache, and ask once more."
        ) from None
    try:
        found = cache.allocate(512)
    except et.OutOfMemoryError:
        return "It reuses idle blocks, and fails only when memory is really full."
    raise AssertionError(
        f"When the memory is really full, `allocate` should let the driver's error through, but "
        f"it returns {found}."
    )


_GIB = 2**30
_PARAMETERS = 6_981_099_520


@exercise
def giant_step(answers: Mapping[str, float]) -> str:
    """The GiB of four parts of an AdamW step, for seven billion parameters in float32."""
    count = _PARAMETERS / _GIB
    cases: dict[str, tuple[float, list[Mistake], str]] = {
        "parameters": (count, [], "Each parameter takes four bytes."),
        "gradients": (count, [], "Each parameter has one gradient, of its own dtype."),
        "optimizer state": (
            2 * count,
            [(round(4 * count), "AdamW keeps two averages for each parameter.")],
            "Each parameter has two averages, of four bytes each.",
        ),
        "attention weights of all blocks": (
            32 * 32 * 2048**2 / _GIB,
            [(0.5, "That is one block, or one head of each. There are 32 blocks of 32 heads.")],
            "Each of 32 heads in 32 blocks has 2,048 × 2,048 weights of four bytes.",
        ),
    }
    for name, (numbers, mistakes, how) in cases.items():
        given: Any = answers.get(name)
        if isinstance(given, Real) and 1 < float(given) < 1e6:
            given = round(float(given))
        mistakes += [
            (round(numbers), "That counts the numbers. Each float32 takes four bytes."),
            (round(4 * numbers * _GIB / 1e9), "That is in GB, of 10⁹ bytes. A GiB has 2³⁰."),
        ]
        predicted(name, given, round(4 * numbers), *mistakes, how=how)
    return "The first three come to 104 GiB, however small the batch is."


def _is_near(found: Tensor | None, expected: Tensor | None) -> bool:
    """Equal, as far as 16 bits can tell."""
    if found is None or expected is None or found.shape != expected.shape:
        return False
    return bool((found.float() - expected.float()).norm() <= 0.03 * expected.float().norm())


def _require_the_same_results(model: Any) -> None:
    """A meta device has no values, so a small model is compared with the plain loop."""
    for name, parameter in model.named_parameters():
        require(parameter.requires_grad, f"`{name}` is frozen, and every layer should be trained.")
    x = model.embedding(et.arange(4)[None]).detach()
    mask = nn.Transformer.generate_square_subsequent_mask(4)
    output, truth = tensor_from("run_blocks", model.run_blocks(x, mask)), x
    for block in model.blocks:
        truth = block(truth, mask)
    require(
        _is_near(output, truth),
        f"{contrast('The output of a small model', output.flatten()[:3], truth.flatten()[:3])} "
        "Each block runs once, on the result of the one before, and with the mask.",
    )
    require(output.requires_grad, "The output has no gradient, so the blocks would not learn.")
    leaves = list(model.blocks.parameters())
    grads = (et.autograd.grad(y.sum(), leaves, allow_unused=True) for y in (output, truth))
    require(
        all(map(_is_near, *grads)),
        "The output is right, but its gradients are not. Backward must run the same block again. "
        "If you pass a lambda, it reads the loop's variable only then, when the loop is over.",
    )


@exercise
def giant_fits(make_model: Callable[..., nn.Module]) -> str:
    """An AdamW step of seven billion parameters, on two sequences of 2,048 tokens, in 80 GiB."""
    _require_the_same_results(make_model(blocks=3, width=128, words=8))
    with et.register_device("checker", edutensor_meta.make_backend()) as card:
        model, tokens = make_model(), et.randint(65536, (2, 2048))
    count = sum(x.numel() for x in model.parameters())
    expect("The number of parameters", count, _PARAMETERS, hint="Keep every layer as it is.")
    weights = sum(x.nbytes for x in model.parameters()) / _GIB
    require(
        4 * weights < 80,
        f"The parameters, their gradients and AdamW's state take {4 * weights:.0f} GiB, before any "
        "activation. No checkpoint changes that: the parameters need a smaller dtype.",
    )
    optimizer, kept = et.optim.AdamW(model.parameters()), 0.0
    et.reset_peak_memory_stats(card)  # the model was built in float32
    with card:
        for _ in range(2):  # the first step makes the optimizer's state
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
            kept = et.memory_stats(card).allocated / _GIB - 3 * weights
            loss.backward()
            optimizer.step()
    if (peak := et.memory_stats(card).peak / _GIB) > 80:
        cause = (
            f"The forward pass keeps {kept:.0f} GiB of activations. Checkpoints would drop them."
            if kept > 20
            else "Backward restores too much at once, so a checkpoint's segment is too long."
        )
        raise AssertionError(f"The peak is {peak:.0f} GiB, and the card has 80. {cause}")
    return f"The step fits, with a peak of {peak:.0f} GiB."
