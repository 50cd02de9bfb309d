"""The limits and the checks of lesson 12, in which a training step is made to fit a device."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import edutensor as et
from edutensor import Device, Recording, Tensor, nn
from edutensor.course.checking import exercise, require
from edutensor.nn.functional import cross_entropy
from edutensor.recording.summary import totals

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
    """The three figures of a recorded step. Printed, it sets them against the limits."""
    found = totals(rec.log)
    used = {event.device for event in rec.events if event.kind == "alloc"} - {"cpu"}
    return Bill(
        peak=max((found.peaks[device] for device in used), default=0),
        copied=sum(event.nbytes for event in rec.events if event.kind == "copy"),
        launches=sum(found.events[device, "kernel"] for device in used),
    )


@exercise
def largest_batch(largest: Callable[[tuple[int, int], tuple[int, int], int], float]) -> str:
    """How many images fit in a capacity, from two measurements of `(images, peak)`."""
    misconceptions = {
        40: "That takes the peak to be in proportion to the batch, but a part of it is fixed.",
        101: "That has the cost of an image right, but leaves no room for the fixed part.",
        100: "That has the cost of an image right, but leaves no room for the fixed part.",
        71: "71 images would need 10,100 bytes. Round down.",
    }
    found = largest((10, 4000), (20, 5000), 10_080)
    require(
        found == 70,
        f"With peaks of 4,000 for 10 images and 5,000 for 20, 10,080 bytes do not hold {found}. "
        + misconceptions.get(round(found), "What does one more image cost, and what do none cost?"),
    )
    require(
        largest((3, 80), (7, 160), 500) == 24,
        "It must work for any two measurements, and when the batch fills the capacity exactly.",
    )
    return "The slope is the cost of an image, and the rest is there whatever the batch."


@exercise
def narrow_upload(upload: Callable[[Tensor, Tensor, Device], tuple[Tensor, Tensor]]) -> str:
    """Float images and int64 labels on a device, for one byte a pixel and one a label."""
    pixels = (et.arange(5 * 64) % 17).to(et.uint8).view(5, 8, 8)
    labels, device = et.arange(5).to(et.uint8), et.device("sim:1")
    with et.record(values=False) as rec:
        x, y = upload(pixels, labels, device)
    require(x.device is device and y.device is device, "Both results belong on the device.")
    require(
        (x.dtype, y.dtype) == (et.float32, et.int64),
        f"The model needs float32 and the loss int64, not {x.dtype.name} and {y.dtype.name}.",
    )
    require(et.equal(x.cpu(), pixels / 16), "The pixels must arrive as numbers from 0 to 1.")
    require(y.tolist() == labels.tolist(), "The labels have changed.")
    sent, least = bill(rec).copied, pixels.numel() + labels.numel()
    require(
        sent <= least,
        f"{sent:,} bytes were sent for data of {least:,}. Something is widened before the copy. "
        "Which should do the casts, the host or the device?",
    )
    return "The data travel as bytes, and are widened where they are used."


def _gradients(model: nn.Module) -> dict[str, Tensor]:
    """Each parameter's gradient on the host, and zeros where it has none."""
    return {
        name: et.zeros(p.shape, device="cpu") if p.grad is None else p.grad.cpu()
        for name, p in model.named_parameters()
    }


def _first_difference(found: dict[str, Tensor], expected: dict[str, Tensor]) -> str | None:
    """The first parameter whose gradient is off by more than rounding."""
    for name, gradient in expected.items():
        if not (found[name] - gradient).norm().item() <= 1e-3 * gradient.norm().item() + 1e-7:
            return name
    return None


@exercise
def accumulation(accumulate: Callable[[nn.Module, Tensor, Tensor, int], float]) -> str:
    """The gradient and the loss of a whole batch, from one piece of it at a time."""
    model, x, y = nn.Linear(4, 3), et.randn(10, 4), et.arange(10) % 3
    loss = cross_entropy(model(x), y)
    loss.backward()
    expected = _gradients(model)
    cases = {
        10: "Even one piece gives other gradients than the plain step.",
        5: "With two equal pieces the gradients are too large or too small. Each piece's loss is "
        "a mean already, and their sum has to be the mean of the whole batch.",
        4: "Equal pieces work, but 10 images in pieces of 4, 4 and 2 do not. An image of the "
        "short last piece must count for as much as any other.",
    }
    for size, misconception in cases.items():
        model.zero_grad()
        with et.record(values=False) as rec:
            found = accumulate(model, x, y, size)
        require(not _first_difference(_gradients(model), expected), misconception)
        require(math.isclose(found, loss.item(), rel_tol=1e-4), "Return the batch's mean loss.")
        require(
            len(rec.log.passes) == math.ceil(len(x) / size),
            "Each piece needs a backward pass of its own, or all their graphs are alive at once.",
        )
    return "Each piece counts by its share of the images, so the pieces' sizes no longer matter."


@exercise
def fits(
    step: Callable[[nn.Module, Tensor, Tensor, Device], float],
    new_model: Callable[[], nn.Module],
    new_card: Callable[[int], Device],
    pixels: Tensor,
    labels: Tensor,
) -> str:
    """A step with the plain one's loss and gradients, inside the three limits.

    `new_model()` gives the same weights each time, and `new_card(capacity)` an empty device.
    """
    card = new_card(CAPACITY)
    model = new_model().to(card)
    try:
        with et.record(values=False) as rec:
            found = step(model, pixels, labels, card)
    except et.OutOfMemoryError as error:
        raise AssertionError(
            f"The step ran out of memory. {error}\nThe pieces are too large, or too much is saved "
            "at once: one checkpoint around the whole model restores all of it together."
        ) from None
    require(
        {e.device for e in rec.events if (e.kind, e.name) == ("kernel", "matmul")} == {str(card)},
        "The model's arithmetic has to run on the device.",
    )

    reference = new_model()
    loss = cross_entropy(reference(pixels / 16), labels.long())
    require(isinstance(found, float), "Return the mean loss as a Python number.")
    require(
        math.isclose(found, loss.item(), rel_tol=1e-4),
        f"The loss is {found:.4f}, and the plain step's is {loss.item():.4f}. Every image must go "
        "through every layer, and count equally. Do exercises 12.2 and 12.3 pass?",
    )
    loss.backward()
    name = _first_difference(_gradients(model), _gradients(reference))
    require(
        not name,
        f"The loss is right, but the gradient of {name} is not. Look for a `detach`, a `zero_grad` "
        "between pieces, or a lambda in a checkpoint that reads a loop's variable too late.",
    )

    cost = bill(rec)
    require(
        cost.copied <= TRANSFER_BUDGET,
        f"{cost.copied:,} bytes were copied, and the budget is {TRANSFER_BUDGET:,}. Send the data "
        "once, as bytes, and bring back only the loss.",
    )
    require(
        cost.launches <= LAUNCH_BUDGET,
        f"It fits in memory, but takes {cost.launches:,} launches, and the budget is "
        f"{LAUNCH_BUDGET:,}. Fewer pieces need fewer launches. What would let a piece be larger?",
    )
    return f"The same gradients, inside all three limits.\n{cost}"
