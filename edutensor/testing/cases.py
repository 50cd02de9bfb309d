"""One call of a kernel, as plain data: the numbers, and how each view lays them out in memory.

Because a case is data, it can be run, printed and made smaller by code that knows no kernel.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import Bytes, View

Values = NDArray[Any]
Trait = Literal[
    "offset",
    "transposed",
    "stepped",
    "padded",
    "reversed",
    "same rows",
    "same columns",
    "same matrices",
    "windows",
]

TRAITS: dict[Trait, str] = {
    "offset": "has an offset",
    "transposed": "is transposed",
    "stepped": "skips every other element",
    "padded": "has gaps between its rows",
    "reversed": "has negative strides",
    "same rows": "is broadcast along its leading axes",
    "same columns": "is broadcast along its last axis",
    "same matrices": "is broadcast along all but its last two axes",
    "windows": "has rows that overlap",
}
"""The ways in which a view can differ from a fresh, contiguous one."""

WRITABLE: tuple[Trait, ...] = ("offset", "transposed", "stepped", "padded", "reversed")
"""The traits that give each element an address of its own."""

JUNK = 0x5A
"""The byte that fills what a kernel has yet to write, and what it must leave alone."""

_BETWEEN = 0x7B  # around an input's elements: a large number in every dtype, so a stray read shows


def _strides(shape: tuple[int, ...], layout: frozenset[Trait]) -> tuple[int, ...]:
    strides = [0] * len(shape)
    stride = 2 if "stepped" in layout else 1
    for axis in range(len(shape))[:: 1 if "transposed" in layout else -1]:
        stretched_by = [{"same columns"}, {"same rows"}, {"same rows", "same matrices"}]
        if not layout & stretched_by[min(len(shape) - 1 - axis, 2)]:
            strides[axis] = -stride if "reversed" in layout else stride
            if "windows" not in layout:
                stride *= shape[axis] + ("padded" in layout)
    return tuple(strides)


def elements(view: View, memory: Bytes) -> Values:
    """The elements that a view picks out of a host copy of its buffer."""
    size = view.dtype.itemsize
    strides = [stride * size for stride in view.strides]
    return np.ndarray(view.shape, view.dtype, memory, view.offset * size, strides)


@dataclass(frozen=True)
class Argument:
    """A view that a kernel is given, or a number if `axes` is None.

    `axes` has a letter for each axis, shared by the axes of other arguments that must match it. A
    capital marks an axis that the call could do without, and `_` one whose size must stay.
    """

    name: str
    values: Values
    axes: str | None
    layout: frozenset[Trait] = frozenset()

    def lay_out(self, margin: int = 0) -> tuple[View, Bytes]:
        """A view without a buffer, and that buffer's bytes, with `margin` spare elements after."""
        shape, dtype = self.values.shape, self.values.dtype
        strides = _strides(shape, self.layout)
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        offset = 3 * ("offset" in self.layout) - sum(reach for reach in reaches if reach < 0)
        count = offset + sum(reach for reach in reaches if reach > 0) + 1 + margin
        # A kernel that misreads an index should give a wrong number, not crash the process.
        filler = {"out": JUNK, "index": 0}.get(self.name, _BETWEEN)
        memory = np.full(count * dtype.itemsize, filler, np.uint8)
        view = View(None, dtype, shape, strides, offset)
        elements(view, memory)[...] = self.values
        return view, memory


@dataclass(frozen=True)
class Case:
    """The call `kernel(op, out, *inputs, *extra)`, where `op` is left out if it is empty."""

    kernel: str
    op: str
    out: Argument
    """With the values that it holds before the call."""
    inputs: tuple[Argument, ...]
    extra: tuple[Any, ...] = ()
    in_place: int | None = None
    """Which input is passed as `out` too."""
    together: bool = False
    """Whether the last two inputs lie in one buffer, as in `x[0] + x[1]` or `x @ x.T`."""

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (self.out, *self.inputs)

    @property
    def size(self) -> int:
        return sum(argument.values.size for argument in self.arguments)

    def special_traits(self) -> list[str]:
        """All that sets this case apart from a call on fresh, contiguous views."""
        arguments = self.arguments if self.in_place is None else self.inputs
        found = [f"{a.name} {TRAITS[trait]}" for a in arguments for trait in sorted(a.layout)]
        if self.in_place is not None:
            found.append(f"out is the same view as {self.inputs[self.in_place].name}")
        if self.together:
            found.append(f"{self.inputs[-2].name} and {self.inputs[-1].name} share a buffer")
        return found

    def simpler(self) -> Iterator[Self]:
        """Cases that are one step smaller or plainer, the largest reductions first."""
        sizes = {
            letter: size
            for argument in self.arguments
            for letter, size in zip(argument.axes or "", argument.values.shape, strict=True)
            if letter != "_"
        }
        for letter, size in sizes.items():
            if size == 1 and letter.isupper():
                yield self._cut(letter, 0)
            removed = size // 2
            while removed:
                yield self._cut(letter, slice(size - removed))
                yield self._cut(letter, slice(removed, size))
                removed //= 2
        if self.in_place is not None:
            yield replace(self, in_place=None)
        if self.together:
            yield replace(self, together=False)
        for i, argument in enumerate(self.arguments):
            seen = elements(*argument.lay_out())  # where elements share an address, one wins
            traits = sorted(argument.layout)
            others = [replace(argument, values=seen, layout=argument.layout - {t}) for t in traits]
            whole = np.asarray(np.rint(seen)) if i and seen.dtype.kind == "f" else seen
            if not np.array_equal(whole, seen, equal_nan=True):
                others.append(replace(argument, values=whole))  # easier to check by hand
            for other in others:
                yield self._with([*self.arguments[:i], other, *self.arguments[i + 1 :]])

    def _cut(self, letter: str, part: slice | int) -> Self:
        """Keep a part of an axis, or with an integer, drop the axis."""
        arguments = []
        for argument in self.arguments:
            if argument.axes and letter in argument.axes:
                values = argument.values[*[slice(None)] * argument.axes.index(letter), part, ...]
                axes = argument.axes.replace(letter, "") if part == 0 else argument.axes
                argument = replace(argument, values=values, axes=axes)
            arguments.append(argument)
        if letter == "s":  # the axis that an index points into
            places = next(a.values.shape[-1] for a in arguments if "s" in (a.axes or ""))
            arguments = [
                replace(a, values=a.values % places) if a.name == "index" else a for a in arguments
            ]
        return self._with(arguments)

    def _with(self, arguments: list[Argument]) -> Self:
        return replace(self, out=arguments[0], inputs=tuple(arguments[1:]))
