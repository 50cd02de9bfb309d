"""The checks of lesson 2: what is a tensor, physically?"""

import math
from collections.abc import Callable, Mapping, Sequence

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import exercise, tried
from edutensor.course.comparing import (
    chosen,
    expect,
    expect_calls,
    number_from,
    predicted,
    returned,
    shown,
)

__all__ = ["blocks", "paired_errors", "position", "snapshots", "strides", "view_or_copy"]


@exercise
def strides(transposed: Sequence[int], sliced: Sequence[int], offset: int) -> str:
    """The strides of `x.T`, and the strides and offset of `x[1:, ::2]`."""
    x = et.arange(12).reshape(3, 4)
    in_bytes = "strides and offsets count elements here, and are not in bytes as numpy's."
    predicted(
        "transposed_strides",
        transposed,
        x.T.stride(),
        ((8, 32), in_bytes),
        (
            (3, 1),
            "those are a fresh (4, 3) tensor's. But x.T reads x's storage, which has not moved.",
        ),
        ((4, 1), "those are x's own. A step down in x.T is a step to the right in x."),
        how="x.T starts [[0, 4, 8], [1, 5, 9], ...]. Take a step down, and one to the right.",
    )
    predicted(
        "sliced_strides",
        sliced,
        x[1:, ::2].stride(),
        ((32, 16), in_bytes),
        ((2, 1), "the elements that a slice leaves out are still there, and are stepped over."),
        ((4, 1), "those are x's own, but `::2` takes only every second element of a row."),
        how="The slice is [[4, 6], [8, 10]]. Take a step down, and one to the right.",
    )
    predicted(
        "sliced_offset",
        offset,
        x[1:, ::2].storage_offset(),
        (32, in_bytes),
        (1, "an offset counts elements, not rows. Where is the slice's first element?"),
        how="It is the position of the slice's first element, x[1, 0].",
    )
    return "Transposing swaps the strides. A slice's start sets the offset, and its step a stride."


def _steps(index: Sequence[int], strides: Sequence[int]) -> int:
    return sum(map(math.prod, zip(index, strides, strict=True)))


@exercise
def position(position: Callable[[tuple[int, ...], tuple[int, ...], int], int]) -> str:
    """Where an index lies in the storage, for any strides and offset."""
    cases = [
        ((2, 3), (4, 1), 0),
        ((3, 2), (1, 4), 0),
        ((1, 1), (4, 2), 4),
        ((3, 1, 2), (1, 12, 4), 0),
        ((2,), (4,), 1),
        ((2, 1), (-4, 1), 8),
        ((1, 5, 2, 2), (30, 0, 7, 2), 3),
    ]
    expect_calls(
        "position",
        position,
        cases,
        lambda i, s, offset: offset + _steps(i, s),
        (lambda i, s, _: _steps(i, s), "A view need not start at 0. Add the offset."),
        (lambda i, s, offset: len(i) * offset + _steps(i, s), "Add the offset only once."),
        (
            lambda i, s, offset: offset + _steps(i[:-1], s[:-1]) + i[-1],
            "Multiply every index by its stride: the last stride is not always 1.",
        ),
        (
            lambda i, s, offset: offset + i[0] * s[0] + i[1] * s[1],
            "That uses two axes, and it must work for any number of axes.",
        ),
        (
            lambda i, s, offset: offset + i[0] * s[0],
            "Only the first axis counts. Is the `return` inside the loop?",
        ),
    )
    return (
        "The same formula handles transposes, slices, reversals and, as you will see, broadcasts."
    )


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
        "x.contiguous()": (x.contiguous(), "x is contiguous already, so there is nothing to do."),
    }
    for code, (result, reason) in cases.items():
        truth = "view" if result.shares_storage(x) else "copy"
        chosen(guesses, code, ("view", "copy"), truth, reason)
    return "A slice gives a view, and a list of indices gives a copy. `reshape` copies if it must."


@exercise
def snapshots(halvings: Callable[[Tensor], list[Tensor]]) -> str:
    """A history whose entries keep the values that they had."""
    for start in ([8.0, 16.0], [40.0, -4.0, 2.0]):
        stages = [[value / 2**halved for value in start] for halved in range(4)]
        with tried(f"For {shown(start)}"):
            history: object = halvings(et.tensor(start))
        if not isinstance(history, Tensor | tuple):
            returned("halvings", history, list, "the list of snapshots")
        expect(
            f"The history of {shown(start)}",
            history,
            stages[:3],
            (
                [stages[3]] * 3,
                "The snapshots share one storage with `weights`, so `/=` rewrites them all. Which "
                "method copies always, and not just when it has to?",
            ),
            (stages[1:], "Those are the values after each halving, not before each halving."),
        )
    return "This bug is common in a saved 'best model', whose weights change as training goes on."


@exercise
def paired_errors(mean_squared_error: Callable[[Tensor, Tensor], Tensor]) -> str:
    """A mean squared error that pairs each prediction with one target."""
    for guessed, wanted in (([1.0, 4.0, 2.0, 0.0], [2.0, 1.0, 2.0, 4.0]), ([3.0, 5.0], [1.0, 9.0])):
        predictions, targets = et.tensor(guessed)[:, None], et.tensor(wanted)
        case = f"For the predictions {shown(predictions)} and the targets {shown(targets)}"
        with tried(case):
            answer = mean_squared_error(predictions.clone(), targets.clone())
        expect(
            f"{case}, the error",
            answer if isinstance(answer, Tensor) else number_from("mean_squared_error", answer),
            ((predictions[:, 0] - targets) ** 2).mean(),
            (
                ((predictions - targets) ** 2).mean(),
                "The shapes broadcast to (n, n), which compares every prediction with every "
                "target. Give the two the same shape before you subtract.",
            ),
            (
                ((predictions[0] - targets) ** 2).mean(),
                "That uses the first prediction only. Compare each with its own target.",
            ),
        )
    return "A model trained on the buggy loss would learn to predict the mean of all targets."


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
    predicted(
        "first_loop",
        first_loop,
        first,
        (0, "`a + 1` cannot know that its result will get the name `a`, so it keeps its input."),
        how="Each `a + 1` allocates one storage, for its result. `zeros` ran before the loop.",
    )
    predicted(
        "second_loop",
        second_loop,
        second,
        (3, "for tensors, `a += 1` is not short for `a = a + 1`. Where does it write?"),
        how="`a += 1` writes into the storage that `a` has.",
    )
    predicted(
        "bytes_kept",
        bytes_kept,
        a[:2].storage().nbytes(),
        (8, "`head` is a view, and a block cannot be freed in part. Count the whole storage."),
        (0, "`del a` removes a name. Does another tensor still read that storage?"),
        (1000, "that counts elements. Each takes 4 bytes."),
        how="`head` keeps its whole storage alive: 1,000 elements of 4 bytes.",
    )
    return "A view of two elements keeps all 1,000 alive. To free the rest, keep a copy instead."
