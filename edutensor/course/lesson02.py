"""The checks of lesson 2: what is a tensor, physically?"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, require

__all__ = ["blocks", "paired_errors", "position", "snapshots", "strides", "view_or_copy"]


@exercise
def strides(transposed: Sequence[int], sliced: Sequence[int], offset: int) -> str:
    """The strides of `x.T`, and the strides and offset of `x[1:, ::2]`."""
    x, transposed = et.arange(12).reshape(3, 4), tuple(transposed)
    require(transposed != (8, 32), "Strides count elements here, and are not in bytes as numpy's.")
    require(
        transposed != (3, 1),
        "Those are the strides of a fresh (4, 3) tensor. But x.T reads x's storage, in which "
        "nothing has moved.",
    )
    require(
        transposed == x.T.stride(),
        "`transposed_strides`: x.T starts [[0, 4, 8], [1, 5, 9], ...], and each value is its "
        "position. How far is a step down? How far is a step to the right?",
    )
    require(
        tuple(sliced) == x[1:, ::2].stride(),
        "`sliced_strides`: the elements that a slice leaves out are still there, and must be "
        "stepped over. The slice is [[4, 6], [8, 10]]: how far is a step down, and to the right?",
    )
    require(
        offset == x[1:, ::2].storage_offset(),
        "`sliced_offset` counts elements, not rows. Where is the slice's first element?",
    )
    return "Transposing swaps the strides. A slice's start sets the offset, and its step a stride."


@exercise
def position(position: Callable[[tuple[int, ...], tuple[int, ...], int], int]) -> str:
    """Where an index lies in the storage, for any strides and offset."""
    x, cube = et.arange(12).reshape(3, 4), et.arange(24).reshape(2, 3, 4)
    cases = [
        (x, "Each index moves by its own axis's stride, and the moves add up."),
        (x.T, "Multiply every index by its stride: the last stride is not always 1."),
        (x[1:, ::2], "A view need not start at the beginning. Add the offset, once."),
        (cube.permute(2, 0, 1), "It must work for any number of axes."),
        (x[:, 1], "It must work for any number of axes."),
        (x[::-1], "A stride may be negative."),
    ]
    for view, hint in cases:
        steps, offset = view.stride(), view.storage_offset()
        for index in itertools.product(*map(range, view.shape)):
            answer, truth = position(index, steps, offset), view[index].item()
            require(
                answer == truth,
                f"position({index}, {steps}, {offset}) is {truth}, not {answer}. {hint}",
            )
    return "That one formula serves transposes, slices, reversals and, as you will see, broadcasts."


@exercise
def view_or_copy(guesses: Mapping[str, str]) -> str:
    """Which of five results share their input's storage."""
    x = et.arange(12).reshape(3, 4)
    cases = {
        "x[:, 1]": (x[:, 1], "It reads 1, 5, 9. A view's elements need not be neighbours."),
        "x.reshape(2, 6)": (x.reshape(2, 6), "It reads 0 to 11 in order, just as x does."),
        "x.T.reshape(12)": (x.T.reshape(12), "It reads 0, 4, 8, 1, ... No one stride does that."),
        "x[[0, 2]]": (
            x[[0, 2]],
            "x[::2] reads the same rows with a stride. But a list could hold any rows in any "
            "order, and the library does not look for a pattern in it.",
        ),
        "x.contiguous()": (x.contiguous(), "It has work to do only if x is out of order. Is it?"),
    }
    for code, (result, hint) in cases.items():
        require(guesses.get(code) in ("view", "copy"), f'Write "view" or "copy" for `{code}`.')
        require((guesses[code] == "view") == result.shares_storage(x), f"`{code}`: {hint}")
    return "Slices always give views, and lists of indices copies. `reshape` copies when it must."


@exercise
def snapshots(halvings: Callable[[Tensor], list[Tensor]]) -> str:
    """A history whose entries keep the values that they had."""
    history = [et.as_tensor(entry) for entry in halvings(et.tensor([8.0, 16.0]))]
    require(
        not any(a.shares_storage(b) for a, b in itertools.combinations(history, 2)),
        "The snapshots share one storage with `weights`, so `/=` rewrites them all. Which "
        "method copies always, and not just when it has to?",
    )
    require(
        [entry.tolist() for entry in history] == [[8, 16], [4, 8], [2, 4]],
        "The history should hold the values before each halving: [8, 16], [4, 8], [2, 4].",
    )
    return "The same fault spoils many a saved 'best model': it goes on training with the original."


@exercise
def paired_errors(mean_squared_error: Callable[[Tensor, Tensor], Tensor]) -> str:
    """A mean squared error that pairs each prediction with one target."""
    predictions, targets = et.tensor([[1.0], [4.0], [2.0], [0.0]]), et.tensor([2.0, 1.0, 2.0, 4.0])
    answer = float(mean_squared_error(predictions, targets))
    require(
        not math.isclose(answer, ((predictions - targets) ** 2).mean().item()),
        "Shapes (n, 1) and (n,) broadcast to (n, n), which compares every prediction with every "
        "target. Give the two the same shape before you subtract.",
    )
    require(
        math.isclose(answer, (1 + 9 + 0 + 16) / 4),
        f"For {predictions.tolist()} and {targets.tolist()} the error is 6.5, not {answer:g}. "
        "Compare each prediction with its own target.",
    )
    return "A model trained on the faulty loss would learn to predict the mean of all targets."


@exercise
def blocks(first_loop: int, second_loop: int, bytes_kept: int) -> str:
    """What `a = a + 1` and `a += 1` allocate, and what a small view keeps alive."""
    a = et.zeros(1000)
    with et.record() as rebinding:
        for _ in range(3):
            a = a + 1
    with et.record() as in_place:
        for _ in range(3):
            a += 1
    first, second = (sum(e.kind == "alloc" for e in each.events) for each in (rebinding, in_place))
    require(
        first_loop == first,
        "`first_loop`: `a + 1` cannot know that its result will get the name `a`. Each time, it "
        "must leave its input as it is.",
    )
    require(
        second_loop == second,
        "`second_loop`: for tensors, `a += 1` is not short for `a = a + 1`. Where does it write?",
    )
    require(
        bytes_kept == a[:2].storage().nbytes(),
        "`bytes_kept`: `head` is a view, and a block cannot be freed in part. How many bytes has "
        "the whole storage?",
    )
    return "Two elements hold on to a thousand. To let the rest go, keep a copy and not a view."
