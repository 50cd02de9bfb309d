"""The checks of stages 1 to 4, on `arrays.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edutensor import viz
from edutensor.course.checking import require, tried
from edutensor.course.comparing import same
from edutensor.projects.framework import stand_ins
from edutensor.projects.framework.bridge import as_numpy, strided_together
from edutensor.projects.framework.harness import random_array, stages
from edutensor.projects.stages import Code, agrees
from edutensor.projects.trials import offer_picture

_LAYOUTS = [
    ((2, 3, 4), (12, 4, 1), 0),
    ((3, 2, 4), (1, 30, -3), 14),
    ((2, 1, 3), (3, 7, 1), 5),
    ((2, 3, 2), (0, 2, 9), 1),
]
_HINTS = {
    "permute": "Sizes and strides move together, and the offset stays.",
    "narrow": "The new offset is the old one plus `start` times the axis's old stride.",
    "reshape": "Only a contiguous array can keep its buffer, and then it keeps its offset too.",
    "expand": "An axis that is new or stretched has a stride of 0, and the offset stays.",
    "reduce": "Permute the reduced axes to the end, so that each result's terms lie side by side, "
    "and call `function.reduceat`. The reduced axes stay, with size 1.",
}


def _samples(code: Code) -> Iterator[tuple[str, Any]]:
    for shape, strides, offset in _LAYOUTS:
        a = code.Array(np.sin(np.arange(60.0)), shape, strides, offset)
        yield f"For shape {shape}, strides {strides} and offset {offset}", a


def _compare(code: Code, case: str, name: str, *args: Any, is_view: bool = False) -> None:
    """Call a function of arrays.py, and the stand-in that numpy gives for it."""
    expected = as_numpy(stages.stand_in(name)(code, *args)).copy()
    letters = iter("abc")
    settings = ", ".join(
        next(letters) if isinstance(x, code.Array) else getattr(x, "__name__", str(x)) for x in args
    )
    what, inputs = f"{case}, {name}({settings})", [x for x in args if isinstance(x, code.Array)]
    before = [(x.buffer.tolist(), x.shape, x.strides, x.offset) for x in inputs]
    with tried(what):
        found = getattr(code, name)(*args)
    values = as_numpy(found, what, hint := _HINTS.get(name, ""))
    offer_picture(what, lambda: viz.strides(**strided_together(a=inputs[0], result=found)))
    agrees(what, values, expected, hint)
    require(
        before == [(x.buffer.tolist(), x.shape, x.strides, x.offset) for x in inputs],
        f"{what}, it changes its argument.",
    )
    require(
        not is_view or found.buffer is inputs[0].buffer,
        f"{what}, the values are right, but it is a copy. Keep the buffer.",
    )


def _require_value_error(call: str, function: Callable[..., object], *args: Any) -> None:
    try:
        function(*args)
    except ValueError:
        return
    raise AssertionError(f"{call} should raise ValueError.")


@stages.stage(1, *stand_ins.LAYOUT)
def layout(code: Code) -> str:
    """Stage 1: `contiguous_strides`, `positions` and `is_contiguous`."""
    strides_of, places_of, is_dense = stand_ins.LAYOUT
    for shape in ((2, 3), (4, 2, 3), (5,), (), (2, 3, 4, 5)):
        what, found = f"contiguous_strides({shape})", code.contiguous_strides(shape)
        agrees(what, found, strides_of(code, shape), "Neighbours along the last axis are 1 apart.")
        is_whole = all(isinstance(n, int | np.integer) for n in found)
        require(is_whole, f"{what} holds a float. `np.prod` of nothing is 1.0.")
    others = [
        (
            f"For shape {shape}, strides {strides} and offset 2",
            code.Array(np.zeros(9), shape, strides, 2),
        )
        for shape, strides in (((), ()), ((2, 3), (1, 2)), ((2, 2), (3, 1)), ((3,), (2,)))
    ]
    for case, a in [*_samples(code), *others]:
        with tried(case):
            found, dense = code.positions(a), code.is_contiguous(a)
        what = f"{case}, positions"
        hint = "Start at the offset, and let the last axis change fastest."
        agrees(what, found, places_of(code, a), hint)
        require(np.asarray(found).dtype.kind == "i", f"{what} should be ints, to index with.")
        require(np.ndim(dense) == 0, f"{case}, is_contiguous should return a single bool.")
        require(
            same(dense, is_dense(code, a)),
            f"{case}, is_contiguous should be {is_dense(code, a)}. The offset does not "
            "matter, nor the stride of an axis of size 1.",
        )
    return "You can find every element of an array from its shape, strides and offset."


@stages.stage(2, *stand_ins.VIEWS)
def views(code: Code) -> str:
    """Stage 2: `permute`, `narrow` and `reshape`."""
    for case, a in _samples(code):
        _compare(code, case, "permute", a, (1, 2, 0), is_view=True)
        for part in ((2, 1, 1), (0, 1, 2, -1), (2, 0, (a.shape[2] + 1) // 2, 2)):
            _compare(code, case, "narrow", a, *part, is_view=True)
        _compare(code, case, "reshape", a, (2, a.size // 2), is_view=as_numpy(a).flags.c_contiguous)
    _require_value_error("reshape of 6 elements to (4,)", code.reshape, code.array([0] * 6), (4,))
    _require_value_error("reshape of 6 elements to (8,)", code.reshape, code.array([0] * 6), (8,))
    a = code.array(np.arange(12).reshape(3, 4))
    _compare(code, "For shape (3, 4)", "narrow", a, 1, 3, 2, -2, is_view=True)
    return "Each view shares its argument's buffer, and reshape copies only when it must."


@stages.stage(3, *stand_ins.BROADCASTING)
def broadcasting(code: Code) -> str:
    """Stage 3: `broadcast_shape`, `expand` and `elementwise`."""
    for first, second in (((3, 1), (1, 4)), ((2, 3), (3,)), ((4,), (2, 3, 1)), ((), (2,))):
        shape, case = np.broadcast_shapes(first, second), f"For shapes {first} and {second}"
        with tried(case):
            what = f"broadcast_shape({first}, {second})"
            agrees(what, code.broadcast_shape(first, second), shape, "Line them up at the right.")
        a, b = random_array(code, *first), random_array(code, *second)
        _compare(code, f"For shape {second}", "expand", b, shape, is_view=True)
        _compare(code, case, "elementwise", np.subtract, a, b)
        _compare(code, case, "elementwise", np.where, a, b, a)
    _compare(code, "For shape (2, 3)", "elementwise", np.exp, random_array(code, 2, 3))
    _require_value_error("broadcast_shape((2, 3), (2,))", code.broadcast_shape, (2, 3), (2,))
    _require_value_error("broadcast_shape((2,), (2, 3))", code.broadcast_shape, (2,), (2, 3))
    for case, a in _samples(code):
        _compare(
            code, case, "expand", a, (2, a.shape[0], max(a.shape[1], 2), a.shape[2]), is_view=True
        )
    _compare(code, "For shape (3, 1)", "expand", code.array([[1], [2], [3]]), (3, 4), is_view=True)
    return "Your arrays broadcast without a copy, by strides of 0."


@stages.stage(4, *stand_ins.REDUCTIONS)
def reductions(code: Code) -> str:
    """Stage 4: `reduce`, `sum_to` and `matmul`."""
    for case, a in _samples(code):
        for function, axes in ((np.add, (2,)), (np.maximum, (0,)), (np.add, (0, 2)), (np.add, ())):
            _compare(code, case, "reduce", function, a, axes)
    for shape in ((4,), (3, 1), (2, 1, 4), (2, 3, 4), ()):
        _compare(code, "For shape (2, 3, 4)", "sum_to", random_array(code, 2, 3, 4), shape)
    a, b = random_array(code, 2, 3), random_array(code, 3, 4)
    _compare(code, "For (2, 3) and (3, 4)", "matmul", a, b)
    _compare(code, "For shape (3, 3)", "sum_to", random_array(code, 3, 3), (3,))
    return "Your arrays now have every operation that a network needs."
