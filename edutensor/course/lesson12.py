"""The limits and the checks of lesson 12, in which a training step is made to fit a device."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import edutensor as et
from edutensor import Device, Recording, Tensor, nn
from edutensor.course.checking import building_on, exercise, require, tried
from edutensor.course.comparing import contrast, expect, expect_calls, number_from, tensor_from
from edutensor.nn.functional import cross_entropy

__all__ = [
    "CAPACITY",
    "LAUNCH_BUDGET",
    "TRANSFER_BUDGET",
    "Bill",
    "accumulation",
    "bill",
    "fits",
    "largest_batch",
    "narrow_upload",
]

CAPACITY = 7 * 2**19
"""Bytes of memory on the device: 3.5 MiB."""
TRANSFER_BUDGET = 20_000
"""Bytes that one step may copy between host and device, in both directions together."""
LAUNCH_BUDGET = 4_400
"""Kernels that one step may launch on the device."""

_Step = Callable[[nn.Module, Tensor, Tensor, Device], float]


@dataclass(frozen=True)
class Bill:
    """What a step cost: the device's peak and the copies in bytes, and the device's launches."""

    peak: int
    copied: int
    launches: int

    def __str__(self) -> str:
        rows = [
            ("peak memory", self.peak, CAPACITY),
            ("bytes copied", self.copied, TRANSFER_BUDGET),
            ("launches", self.launches, LAUNCH_BUDGET),
        ]
        return "\n".join(
            f"{name:<13}{used:>11,} of {limit:>9,}  {'fits' if used <= limit else 'TOO MUCH'}"
            for name, used, limit in rows
        )


def bill(rec: Recording) -> Bill:
    """The three figures of a recorded step. Printing it compares them with the limits."""
    on_device = [event for event in rec.events if event.device != "cpu"]
    return Bill(
        peak=max((event.allocated for event in on_device if event.kind == "alloc"), default=0),
        copied=sum(event.nbytes for event in rec.events if event.kind == "copy"),
        launches=sum(event.kind == "kernel" for event in on_device),
    )


@exercise
def largest_batch(largest: Callable[[tuple[int, int], tuple[int, int], int], float]) -> str:
    """How many images fit in a capacity, from two measurements of `(images, peak)`."""

    def room(first: tuple[int, int], second: tuple[int, int], capacity: int) -> float:
        return first[0] + (capacity - first[1]) / cost(first, second)

    def cost(first: tuple[int, int], second: tuple[int, int]) -> float:
        return (second[1] - first[1]) / (second[0] - first[0])

    cases = [
        ((10, 4000), (20, 5000), 10_080),
        ((3, 80), (7, 160), 500),  # the batch fills it exactly
        ((8, 1020), (4, 1010), 1106),
    ]
    in_proportion = (
        "That assumes that the peak is proportional to the batch, but part of it is fixed."
    )
    round_down = "That is too many: the number of images must be whole, and must fit. Round down."
    expect_calls(
        "largest_batch",
        largest,
        cases,
        lambda *case: math.floor(room(*case)),
        (lambda a, _, capacity: capacity * a[0] // a[1], in_proportion),
        (lambda _, b, capacity: capacity * b[0] // b[1], in_proportion),
        (
            lambda a, b, capacity: capacity // cost(a, b),
            "That has the cost of an image right, but leaves no room for the fixed part.",
        ),
        (room, round_down),
        (lambda *case: round(room(*case)), round_down),
        (lambda *case: math.ceil(room(*case)), round_down),
    )
    return "The slope is the cost of one image, and the rest does not depend on the batch."


@exercise
def narrow_upload(upload: Callable[[Tensor, Tensor, Device], tuple[Tensor, Tensor]]) -> str:
    """Float images and int64 labels on a device, for one byte a pixel and one a label."""
    for count, device in ((5, et.device("sim:1")), (2, et.device("sim:0"))):
        pixels = (et.arange(count * 64) % 13 + 2).to(et.uint8).view(count, 8, 8)
        labels = et.arange(count).to(et.uint8)
        with tried(f"For {count} images and {device}"), et.record(values=False) as rec:
            found: object = upload(pixels, labels, device)
        require(found is not None, "`upload` returns None. Is a `return` missing?")
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise AssertionError("`upload` should return two tensors, the pixels and the labels.")
        x, y = (tensor_from("upload", each) for each in found)
        expect("The pair of devices", (str(x.device), str(y.device)), (str(device),) * 2)
        expect("The pair of dtypes", (x.dtype, y.dtype), (et.float32, et.int64))
        expect("The shape of x", tuple(x.shape), (count, 8, 8))
        unscaled = pixels.flatten(), "The pixels must arrive as numbers from 0 to 1."
        expect("x, flattened,", x.flatten(), pixels.flatten() / 16, unscaled)
        expect("y", y, labels)
        sent, least = bill(rec).copied, pixels.numel() + labels.numel()
        wide = {e.writes.dtype for e in rec.events if e.kind == "copy" and e.writes} - {"uint8"}
        hint = (
            f" Something is widened to {' and '.join(sorted(wide))} before the copy. Which should "
            "do the casts, the host or the device?"
        )
        facts = contrast("The number of bytes copied", sent, least)
        require(sent <= least, facts + hint if wide else facts)
    return "The data are copied as bytes, and cast on the device."


def _require_gradients(model: nn.Module, reference: nn.Module) -> None:
    """Each parameter's gradient must be the reference's, up to rounding."""
    twins = reference.parameters()
    for (name, parameter), twin in zip(model.named_parameters(), twins, strict=True):
        if parameter.grad is None or twin.grad is None:
            raise AssertionError(f"The loss is right, but `{name}` gets no gradient.")
        found, truth = parameter.grad.cpu().flatten(), twin.grad.flatten()
        worst = int((found - truth).abs().argmax().item())
        require(
            (found - truth).norm().item() <= 1e-3 * truth.norm().item() + 1e-7,
            "The loss is right, but the gradients are not. "
            + contrast(f"Element {worst} of `{name}.grad`", found[worst], truth[worst]),
        )


@exercise
def accumulation(accumulate: Callable[[nn.Module, Tensor, Tensor, int], float]) -> str:
    """The gradient and the loss of a whole batch, from one piece of it at a time."""
    for count, size in ((10, 5), (10, 4), (7, 3), (6, 8)):
        model, x, y = nn.Linear(4, 3), et.randn(count, 4), et.arange(count) % 3
        reference = copy.deepcopy(model)
        losses = cross_entropy(reference(x), y, reduction="none")
        losses.mean().backward()
        means = sum(piece.mean().item() for piece in losses.split(size))
        pieces, case = math.ceil(count / size), f"For {count} images in pieces of {size}"
        with tried(case), et.record(values=False) as rec:
            found = number_from("accumulate", accumulate(model, x, y, size))
        short = "An image of the short last piece must count for as much as any other."
        expect(
            f"{case}, the loss",
            found,
            losses.mean(),
            (means, "That is too large: it adds up the means of the pieces."),
            (losses.sum(), "That is too large: it is the sum over the images, and not their mean."),
            (means / count, "Each piece's loss is a mean already, so that divides twice."),
            (means / pieces, short),
            (means * size / count, short),
        )
        _require_gradients(model, reference)
        hint = "Each piece needs its own, or all their graphs are alive at once."
        expect(f"{case}, the number of backward passes", len(rec.log.passes), pieces, hint=hint)
    return "Each piece counts by its share of the images, so the pieces' sizes no longer matter."


@exercise
def fits(
    step: _Step,
    new_model: Callable[[], nn.Module],
    new_card: Callable[[int], Device],
    pixels: Tensor,
    labels: Tensor,
) -> str:
    """A step with the plain one's loss and gradients, inside the three limits.

    `new_model()` gives the same weights each time, and `new_card(capacity)` an empty device.
    """
    with (
        building_on(step, "upload", narrow_upload, "12.2"),
        building_on(step, "accumulate", accumulation, "12.3"),
    ):
        cost = _cost_within_limits(step, new_model, new_card(CAPACITY), pixels, labels)
    return f"The same gradients, inside all three limits.\n{cost}"


def _cost_within_limits(
    step: _Step, new_model: Callable[[], nn.Module], card: Device, pixels: Tensor, labels: Tensor
) -> Bill:
    model = new_model().to(card)
    try:
        with et.record(values=False) as rec:
            found = number_from("step", step(model, pixels, labels, card))
    except et.OutOfMemoryError as error:
        raise AssertionError(
            f"The step ran out of memory. {error}\n`viz.memory(measure(step))` shows how much it "
            "needs, and for what."
        ) from None
    require(
        et.memory_stats(card).capacity == CAPACITY,
        "The step changes the device's capacity. No program can do that to a real device.",
    )
    require(
        {e.device for e in rec.events if (e.kind, e.name) == ("kernel", "matmul")} == {str(card)},
        "All of the model's arithmetic has to run on the device.",
    )

    reference = new_model()
    loss = cross_entropy(reference(pixels / 16), labels.long())
    require(
        math.isclose(found, loss.item(), rel_tol=1e-4),
        f"The loss is {found:.4f}, and the plain step's is {loss.item():.4f}. Every image must go "
        "through every layer, and count equally.",
    )
    loss.backward()
    _require_gradients(model, reference)

    cost = bill(rec)
    over = f"The gradients are right, but the step is over a limit.\n{cost}\n"
    require(
        cost.peak <= CAPACITY,
        f"{over}`viz.memory(measure(step))` shows what holds the memory at the peak.",
    )
    copies = "`viz.conversions(measure(step))` shows the line of each copy."
    require(cost.copied <= TRANSFER_BUDGET, over + copies)
    pieces = "Fewer pieces need fewer launches. What would let a piece be larger?"
    require(cost.launches <= LAUNCH_BUDGET, over + pieces)
    return cost
