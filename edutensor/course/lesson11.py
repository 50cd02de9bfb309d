"""The checks of lesson 11, on the parts of a device and on its entry point.

Each part is first tried on a case that shows one known mistake, and then given to the kit.
"""

import dataclasses
import math
import re
import sys
import tomllib
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import edutensor as et
from edutensor.course.checking import Unanswered, building_on, exercise, require, tried
from edutensor.course.comparing import chosen, expect, expect_calls, same
from edutensor.plugin import ELEMENTWISE_OPS, REDUCE_OPS, Allocator, Description, View
from edutensor.saving import replace_file
from edutensor.testing import Report, check_device

__all__ = [
    "addresses",
    "allocator",
    "entry_point",
    "reduce_kernel",
    "scatter_kernel",
    "which_kernel",
    "write_files",
]

_GROUP = "edutensor.devices"
_DESCRIPTION = Description("Your device", "simulated", dtypes=("bool", "int64", "float32"))


@exercise
def which_kernel(answers: Mapping[str, str]) -> str:
    """The kernel that does the main work of each of five lines."""
    x = et.ones(3, 2, device="sim:1", requires_grad=True)
    picked = x[[2, 0, 2]]
    cases: dict[str, tuple[Callable[[], object], str]] = {
        "x.half()": (x.half, "Each element of the result comes from the one at the same place."),
        "x.T": (
            lambda: x.T,
            "A transpose only exchanges two strides, which the core does without a kernel.",
        ),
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
        choices = "elementwise", "reduce", "matmul", "gather", "scatter", "none"
        chosen(answers, code, choices, [*used, "none"][0], reason)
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
    with tried("In an upload of 3 bytes at offset 2"):
        memory.upload(buffer, 2, np.array([1, 2, 3], np.uint8))
    require(
        len(buffer) == 8,
        f"`upload` changed the buffer's size from 8 to {len(buffer)}. A slice of a bytearray takes "
        "on the length of what is assigned to it, so the slice must be as long as `data`.",
    )
    expect(
        "After an upload of 1, 2, 3 at offset 2, the buffer",
        list(buffer),
        [0, 0, 1, 2, 3, 0, 0, 0],
        ([1, 2, 3, 0, 0, 0, 0, 0], "That ignores the offset."),
        ([0] * 8, "Nothing was written into it. Assign to a slice of the buffer."),
    )
    data = np.full(2, 99, np.uint8)
    with tried("In a download of 2 bytes from offset 3"):
        memory.download(buffer, 3, data)
    expect(
        "After a download from offset 3 of that buffer, `data`",
        data,
        [2, 3],
        (
            [99, 99],
            "It has not changed. `data = ...` only rebinds a local name, and a result is ignored: "
            "write into the caller's array.",
        ),
        ([0, 0], "`download` must start reading at the offset."),
    )
    _require_passed(_kit("allocator", allocator=make_allocator()))
    return "It passes the kit's checks of an allocator."


@exercise
def addresses(function: Callable[[View], ArrayLike]) -> str:
    """The number, in its buffer, of each element of a view."""
    numbers = et.arange(24)
    cube = numbers.reshape(2, 3, 4)
    tensors = [numbers[:6].reshape(2, 3), numbers[5:8], cube[0].T, numbers[:3].expand(2, 3)]
    tensors += [cube[:, ::-1, 1::2], numbers[7]]
    views = [
        View(bytearray(96), np.dtype("f4"), tuple(x.shape), x.stride(), x.storage_offset())
        for x in tensors
    ]

    def steps(view: View) -> Any:
        return sum(i * s for i, s in zip(np.indices(view.shape), view.strides, strict=True))

    expect_calls(
        "addresses",
        function,
        [(view,) for view in views],
        lambda view: view.offset + steps(view),
        (steps, "The first element is at the offset."),
        (lambda view: 4 * (view.offset + steps(view)), "Count elements, not bytes."),
        (
            lambda view: view.offset + np.arange(math.prod(view.shape)).reshape(view.shape),
            "Elements need not lie side by side: only the strides say where they are.",
        ),
        (lambda view: np.ravel(view.offset + steps(view)), "Keep the view's shape."),
        arguments=lambda case: (
            "View(shape={0.shape}, strides={0.strides}, offset={0.offset})".format(*case)
        ),
    )
    for view in views:
        dtype = np.asarray(function(view)).dtype
        require(dtype.kind in "iu", f"The numbers are right, but an index cannot be a {dtype}.")
    return "Transposed, sliced, reversed and broadcast views all come from that one sum."


def _view(values: NDArray[Any]) -> View:
    """A view of a contiguous array's own memory."""
    strides = tuple(stride // values.itemsize for stride in values.strides)
    return View(values.reshape(-1).view(np.uint8), values.dtype, values.shape, strides, 0)


@exercise
def reduce_kernel(reduce: Callable[[str, View, View], None]) -> str:
    """The contract's `reduce`."""
    with building_on(reduce, "addresses", addresses, "11.3"):
        for case in (("sum", 2, 3), ("sum", 2, 3, 2), ("max", 2, 3), ("argmin", 2, 2, 2)):
            _require_reduction(reduce, case[0], case[1:])
        _require_passed(_kit_on_kernel("reduce", reduce))
    return "All five reductions pass the kit."


def _require_reduction(reduce: Callable[..., None], op: str, shape: tuple[int, ...]) -> None:
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape) * 7 % 11
    out = np.full(2, -1, np.int64 if op == "argmin" else np.float32)
    case, function = f'For "{op}" from shape {shape} to (2,)', getattr(np, op)
    several = "One axis works, but here several axes go at once. Can you reshape them into one?"
    with tried(case, {"broadcast": several} if len(shape) > 2 else {}):
        reduce(op, _view(out), _view(x))
    expect(
        f"{case}, with x = {x.astype(int).tolist()}, `out`",
        out,
        function(x.reshape(2, -1), axis=1),
        ([-1, -1], "It has not changed. A kernel returns nothing: `store` its result."),
        ([function(x)] * 2, "That reduces all of `x`. Each element of `out` has its own part."),
        (x.reshape(2, -1).sum(1), "That is the sum. `op` says which reduction is wanted."),
    )


@exercise
def scatter_kernel(scatter: Callable[[View, View, View, bool], None]) -> str:
    """The contract's `scatter`."""

    def added(index: list[int]) -> NDArray[Any]:
        out, values = np.array([10, 20], np.float32), np.arange(1, len(index) + 1, dtype=np.float32)
        scatter(_view(out), _view(np.array(index, np.int64)), _view(values), True)
        return out

    replaced = [10, 1], "With `add`, a value is added to what is already there."
    last_only = (
        "Where an index repeats, only its last value arrives. numpy reads all the old values, "
        "then adds, then writes. What does the second write to one place do to the first?"
    )
    with building_on(scatter, "addresses", addresses, "11.3"):
        expect("After adding 1 at index 1 of [10, 20], `out`", added([1]), [10, 21], replaced)
        report = _kit_on_kernel("scatter", scatter)
        _require_passed(report, last_only if same(added([1, 1]), [10, 22]) else "")
    return "Every value arrives, also where an index repeats."


@exercise
def entry_point(pyproject: str) -> str:
    """The text of a `pyproject.toml` that publishes `edutensor_slate.plugin` as `slate`."""
    try:
        tables = tomllib.loads(pyproject)
    except tomllib.TOMLDecodeError as error:
        is_bare = re.search(r"""^[^#\n]*= *[^\s"'\[{]""", pyproject, re.MULTILINE)
        hint = " A value needs quotes." if is_bare else ""
        raise AssertionError(f"That is not TOML yet: {error}.{hint}") from None
    project = tables.get("project", {})
    if list(tables) == ["project"] and set(project) == {"name", "version"}:
        raise Unanswered("There is no entry point yet.")
    require({"name", "version"} <= set(project), "Keep [project], with its name and its version.")
    require("entry_points" not in project, "`entry-points` is written with a hyphen here.")
    groups = project.get("entry-points")
    require(
        isinstance(groups, dict) and all(isinstance(each, dict) for each in groups.values()),
        'There is no table [project.entry-points."GROUP"] yet.',
    )
    require(
        "devices" not in groups.get("edutensor", {}),
        "In TOML a dot starts a table inside a table. Put the group's name in quotes.",
    )
    expect("The group", ", ".join(groups), _GROUP)
    prefix = "It becomes the prefix of the devices: it is what users pass to `.to`."
    expect("The entry's name", ", ".join(groups[_GROUP]), "slate", hint=prefix)
    expect(
        "The place",
        str(groups[_GROUP]["slate"]).replace(" ", ""),
        "edutensor_slate:plugin",
        ("edutensor_slate.plugin", "A colon separates the module from the object in it."),
        ("edutensor-slate:plugin", "That is the project's name. Python imports the module's."),
        ("edutensor_slate:Plugin", "`Plugin` is the class. Name the variable that holds yours."),
    )
    return "That is all that the core needs to know about your package."


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Write files into a folder, by name, unless one of them has been edited since."""
    for path in filter(Path.exists, (folder / name for name in texts)):
        first_line, _, rest = path.read_text("utf-8", "replace").partition("\n")
        if first_line != _stamp(rest):
            print(
                f"Nothing was written: {path} holds changes that are not from this notebook. To "
                "get a fresh package, rename its folder, and run this cell again.",
                file=sys.stderr,
            )
            return
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        replace_file(folder / name, f"{_stamp(text)}\n{text}".encode())
        print(f"wrote {(folder / name).as_posix()}")


def _stamp(text: str) -> str:
    checksum = zlib.crc32(text.encode())
    return f"# Written by lesson 11, which replaces it unless you edit it. CRC-32: {checksum:08x}"
