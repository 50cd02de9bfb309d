"""The checks of lesson 11, on the parts of a device and on its entry point.

Each part is first tried on a case that shows one known mistake, and then given to the kit.
"""

import dataclasses
import math
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import edutensor as et
from edutensor.course.checking import Unanswered, exercise, require
from edutensor.plugin import ELEMENTWISE_OPS, REDUCE_OPS, Allocator, Description, View
from edutensor.registry.discovery import GROUP
from edutensor.testing import Report, check_device

__all__ = [
    "addresses",
    "allocator",
    "entry_point",
    "reduce_kernel",
    "scatter_kernel",
    "which_kernel",
]

_DESCRIPTION = Description("Your device", "simulated", dtypes=("bool", "int64", "float32"))


@exercise
def which_kernel(answers: Mapping[str, str]) -> str:
    """The kernel that does the main work of each of five lines."""
    x = et.ones(3, 2, device="sim:1", requires_grad=True)
    picked = x[[2, 0, 2]]
    cases: dict[str, tuple[Callable[[], object], str]] = {
        "x.half()": (x.half, "Each element of the result comes from the one at the same place."),
        "x.T": (lambda: x.T, "A transpose only exchanges two strides, and those are the core's."),
        "x.amax(1)": (lambda: x.amax(1), "Each row becomes one number."),
        "x[[2, 0, 2]]": (
            lambda: x[[2, 0, 2]],
            "No stride leads from row 2 to row 0 and back, so this cannot be a view.",
        ),
        "the gradient of x[[2, 0, 2]]": (
            lambda: picked.backward(picked.detach()),
            "Each row's gradient goes back to where the row came from, and row 2 gets two.",
        ),
    }
    family = dict.fromkeys(ELEMENTWISE_OPS, "elementwise") | dict.fromkeys(REDUCE_OPS, "reduce")
    for code, (run, reason) in cases.items():
        with et.record(values=False) as rec:
            run()
        names = [event.name.split("_")[0] for event in rec.events if event.kind == "kernel"]
        # Elementwise kernels also do the chores of the others, such as filling with zeros.
        used = sorted((family.get(name, name) for name in names), key="elementwise".__eq__)
        require(
            answers[code] in ("elementwise", "reduce", "matmul", "gather", "scatter", "none"),
            f'For {code}, write a name from the table, or "none", in quotes.',
        )
        require(answers[code] == [*used, "none"][0], f"Think again about {code}. {reason}")
    return "Views need no kernel, and the derivative of a gather is a scatter."


def _kit(only: str, **parts: Any) -> Report:
    """The kit's report on the host's backend with some of its parts exchanged."""
    backend = dataclasses.replace(et.device("cpu").backend, description=_DESCRIPTION, **parts)
    return check_device(backend, quick=True, only=only)


def _kit_on_kernel(name: str, kernel: Callable[..., None]) -> Report:
    host_kernels = type(et.device("cpu").backend.kernels)
    return _kit(name, kernels=type("Exchanged", (host_kernels,), {name: staticmethod(kernel)})())


def _require_passed(report: Report, misconception: str = "") -> None:
    require(report.passed, f"The kit reports:\n{report}\n{misconception}")


@exercise
def allocator(make_allocator: Callable[[], Allocator]) -> str:
    """An allocator whose buffers are bytearrays."""
    memory = make_allocator()
    buffer = memory.allocate(8)
    memory.upload(buffer, 2, np.array([1, 2, 3], np.uint8))
    require(
        len(buffer) == 8,
        "`upload` changed the buffer's size. A slice of a bytearray takes on the length of what "
        "is assigned to it, so give the slice an end as well as a start.",
    )
    require(
        list(buffer) == [0, 0, 1, 2, 3, 0, 0, 0],
        f"Uploading 1, 2, 3 at offset 2 gave {list(buffer)}. Write into the buffer, from there on.",
    )
    data = np.full(2, 99, np.uint8)
    memory.download(buffer, 3, data)
    require(
        data.tolist() != [99, 99],
        "`download` left `data` as it was. `data = ...` only rebinds a local name, and a result "
        "is ignored: write into the caller's array.",
    )
    require(data.tolist() == [2, 3], "`download` must start reading at the offset.")
    _require_passed(_kit("allocator", allocator=make_allocator()))
    return "It passes the kit's checks of an allocator."


@exercise
def addresses(function: Callable[[View], ArrayLike]) -> str:
    """The number, in its buffer, of each element of a view."""
    numbers = et.arange(24)
    cube = numbers.reshape(2, 3, 4)
    cases = [
        (numbers[:6].reshape(2, 3), "Multiply each index by its stride, and add them up."),
        (numbers[5:8], "The first element is at the offset."),
        (cube[0].T, "Elements need not lie side by side: only the strides say where they are."),
        (numbers[:3].expand(2, 3), "A stride of 0 stays in place."),
        (cube[:, ::-1, 1::2], "A view may have any number of axes, and may run backward."),
        (numbers[7], "A view with no axes has one element, at the offset."),
    ]
    for tensor, reason in cases:
        shape, strides, offset = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        found = np.asarray(function(View(bytearray(96), np.dtype("f4"), shape, strides, offset)))
        expected = tensor.numpy()  # each element's value is its own number
        require(not np.array_equal(found, 4 * expected), "Count elements, not bytes.")
        require(
            np.array_equal(found, expected),
            f"Shape {shape}, strides {strides} and offset {offset} gave {found.tolist()}, not "
            f"{expected.tolist()}. {reason}",
        )
        require(found.dtype.kind == "i", "The numbers are right, but an index must be an integer.")
    return "Transposed, sliced, reversed and broadcast views all come from that one sum."


def _view(values: NDArray[Any]) -> View:
    """A view of a contiguous array's own memory."""
    strides = tuple(stride // values.itemsize for stride in values.strides)
    return View(values.reshape(-1).view(np.uint8), values.dtype, values.shape, strides, 0)


@exercise
def reduce_kernel(reduce: Callable[[str, View, View], None]) -> str:
    """The contract's `reduce`."""

    def sums(shape: tuple[int, ...]) -> Any:
        out = np.zeros(2, np.float32)
        x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        reduce("sum", _view(out), _view(x))
        return out.tolist()

    require(
        (found := sums((2, 3))) == [3, 12],
        f"The rows [0, 1, 2] and [3, 4, 5] gave {found}. Each element of `out` gets its own part "
        "of `x`, and the result has to be stored.",
    )
    try:
        is_right = sums((2, 3, 4)) == [66, 210]
    except ValueError:
        is_right = False
    require(
        is_right,
        "One axis works, but from (2, 3, 4) to (2,) several axes go at once. Can you reshape "
        "them into one?",
    )
    _require_passed(_kit_on_kernel("reduce", reduce))
    return "All five reductions pass the kit."


@exercise
def scatter_kernel(scatter: Callable[[View, View, View, bool], None]) -> str:
    """The contract's `scatter`."""
    out = np.array([10, 20], np.float32)
    scatter(_view(out), _view(np.array([1], np.int64)), _view(np.ones(1, np.float32)), True)
    require(out.tolist() == [10, 21], "With `add`, a value is added to what is already there.")
    _require_passed(
        _kit_on_kernel("scatter", scatter),
        "If an index repeats: numpy reads all the old values, then adds, then writes. What does "
        "the second write to one place do to the first?",
    )
    return "Every value arrives, also where an index repeats."


@exercise
def entry_point(pyproject: str) -> str:
    """The text of a `pyproject.toml` that publishes `edutensor_slate.plugin` as `slate`."""
    try:
        tables = tomllib.loads(pyproject)
    except tomllib.TOMLDecodeError as error:
        raise AssertionError(f"That is not TOML yet: {error}. Is the place in quotes?") from None
    if list(tables) == ["project"] and set(tables["project"]) == {"name", "version"}:
        raise Unanswered("There is no entry point yet.")
    groups = tables["project"].get("entry-points")
    require(groups, 'The table must start [project.entry-points."GROUP"], with a hyphen.')
    require(
        "edutensor" not in groups,
        "In TOML a dot starts a table inside a table. Put the group's name in quotes.",
    )
    require(list(groups) == [GROUP], f"The core looks only in the group {GROUP!r}.")
    require(
        list(groups[GROUP]) == ["slate"],
        "The entry's name becomes the prefix of the devices: it is what users pass to `.to`.",
    )
    require(
        groups[GROUP]["slate"].replace(" ", "") == "edutensor_slate:plugin",
        "The place is the module to import, a colon, and the object in it, as for `sim` above.",
    )
    return "That is all that the core needs to know of your package."
