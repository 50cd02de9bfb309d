"""A tensor as the text that PyTorch prints.

A large tensor shows an excerpt. Only that is read from the device, in one copy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.core import dtypes, launch
from edutensor.core.array import Shape
from edutensor.ops import Tensor
from edutensor.ops.options import Layout
from edutensor.registry import host

TEXT_LIMIT = 6**5  # with very many axes, even the edges would be too much


class PrintOptions:
    """What `set_printoptions` changes."""

    def __init__(self, precision: int = 4, threshold: float = 1000, edgeitems: int = 3) -> None:
        self.precision, self.edgeitems, self.linewidth = precision, edgeitems, 80
        self.threshold = threshold  # elements; text shows only the edges of a larger tensor
        self.sci_mode: bool | None = None


options = PrintOptions()


class Excerpt(NamedTuple):
    """Some positions along each axis, and the elements there as text. None marks a gap."""

    positions: list[list[int | None]]
    cells: NDArray[Any]
    width: int


def excerpt_of(x: Tensor, counts: Sequence[int]) -> Excerpt:
    """Of each axis, `count` positions: all, only the first, or half of them from either end."""
    array, positions = x._array, []
    shape: Shape = ()
    steps: Shape = ()
    for size, step, count in zip(array.shape, array.strides, counts, strict=True):
        if count in (size, 1):
            positions.append([*range(count), *[None] * (count < size)])
            shape, steps = (*shape, count), (*steps, step)
        else:  # the two ends are a view too, with one more axis that leaps from one to the other
            edge = count // 2
            positions.append([*range(edge), None, *range(size - edge, size)])
            shape, steps = (*shape, 2, edge), (*steps, (size - edge) * step, step)
    values = launch.download(array.restride(shape, steps), "print").reshape(-1).tolist()
    write = _notation(values) if x.dtype.is_floating_point else str
    texts = [write(value) for value in values]
    # PyTorch leaves 0, NaN and infinity out when it measures a column of floats.
    measured = [
        len(text)
        for text, value in zip(texts, values, strict=True)
        if not x.dtype.is_floating_point or (value and math.isfinite(value))
    ]
    return Excerpt(positions, np.array(texts, object).reshape(counts), max(measured, default=1))


def _notation(values: list[float]) -> Callable[[float], str]:
    """One way to write all the values, chosen so that the smallest and the largest both show."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    least, most = min(sizes), max(sizes)
    is_wide = most / least > 1000 or most > 1e8 or least < 1e-4
    if is_wide if options.sci_mode is None else options.sci_mode:
        return f"{{:.{options.precision}e}}".format
    return f"{{:#.{0 if all(size.is_integer() for size in sizes) else options.precision}f}}".format


def place_in(positions: Sequence[int | None]) -> list[int | None]:
    """For each shown position, its number among those shown."""
    numbers = iter(range(len(positions)))
    return [None if position is None else next(numbers) for position in positions]


def history_notes(x: Tensor) -> list[str]:
    try:
        node = x.grad_fn
    except RuntimeError:  # a view that autograd can no longer follow still has values to show
        return ["grad_fn=<Invalid>"]
    return [f"grad_fn={node}"] if node else ["requires_grad=True"] * x.requires_grad


def _nested(excerpt: Excerpt, cells: Any, axis: int, column: int) -> str:
    """The brackets for one axis, when the opening one stands at `column`."""
    remaining = len(excerpt.positions) - axis
    if not remaining:
        return str(cells).rjust(excerpt.width)
    gap = "..." if remaining > 1 else " ..."
    items = [
        gap if place is None else _nested(excerpt, cells[place], axis + 1, column + 1)
        for place in place_in(excerpt.positions[axis])
    ]
    if remaining == 1:
        fit = max(1, (options.linewidth - column) // (excerpt.width + 2))
        items = [", ".join(items[n : n + fit]) for n in range(0, len(items), fit)]
    return "[" + ("," + "\n" * max(remaining - 1, 1) + " " * (column + 1)).join(items) + "]"


def _values_as_text(x: Tensor, column: int) -> str:
    if x.is_meta:
        return "..."
    if not x.numel():
        return "[]"
    is_whole = x.numel() <= options.threshold
    counts = [size if is_whole else min(size, 2 * options.edgeitems) for size in x.shape]
    for axis in () if is_whole else range(x.ndim):
        counts[axis] = 1 if math.prod(counts) > TEXT_LIMIT else counts[axis]
    excerpt = excerpt_of(x, counts)
    return _nested(excerpt, excerpt.cells, 0, column)


def _part_as_text(name: str, part: Tensor, column: int) -> str:
    start, size = f"{name}=tensor(", "" if part.numel() else f", size={tuple(part.shape)}"
    return start + _values_as_text(part, column + len(start)) + size + ")"


def as_text(x: Tensor) -> str:
    """`tensor([1., 2.])`, followed by whatever is not the default."""
    start = f"{type(x).__name__}(" if x._keeps_its_class else "tensor("
    margin, parts = len(start), x._parts()
    new_line = ",\n" + " " * margin
    notes = [f"device='{x.device}'"] * (x.device is not host())
    if parts or x.is_meta or (not x.numel() and x.ndim != 1):
        notes.append(f"size={tuple(x.shape)}")
    if parts:
        notes.append(f"nnz={len(parts['values'])}")
    is_evident = x.dtype in (dtypes.int64, dtypes.bool_) and (parts or x.numel()) and not x.is_meta
    if x.dtype is not dtypes.default and not is_evident:
        notes.append(f"dtype={x.dtype}")
    notes += [f"layout={x.layout}"] * bool(parts) + history_notes(x)

    listed = new_line.join(_part_as_text(name, part, margin) for name, part in parts.items())
    text = start + (listed or _values_as_text(x, margin))
    used = options.linewidth if x.layout is Layout.sparse_coo else len(text.rpartition("\n")[2]) + 2
    for note in notes:
        fits = used + len(note) + 2 <= options.linewidth
        text += ", " + note if fits else new_line + note
        used = used + len(note) + 2 if fits else margin + len(note)
    return text + ")"


_PROFILES = {
    "default": PrintOptions(),
    "short": PrintOptions(precision=2, edgeitems=2),
    "full": PrintOptions(threshold=float("inf")),
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set the digits, the size above which only the edges show, and so on, or pick a profile."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile is 'default', 'short' or 'full', not {profile!r}.")
    for name, count, least in (("precision", precision, 0), ("edgeitems", edgeitems, 1)):
        if count is not None and (not isinstance(count, int) or count < least):
            raise ValueError(f"{name} is a whole number from {least} on, not {count!r}.")
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    vars(options).update(vars(_PROFILES[profile]) if profile else {})
    vars(options).update({k: v for k, v in given.items() if v is not None}, sci_mode=sci_mode)
