"""Run one case on a device and judge it; when it fails, look for the smallest that still does.

Every buffer is read back whole, so a write outside `out` or into an input is caught too.
"""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edutensor.plugin import Allocator, Backend, Bytes, OutOfMemoryError, View, is_float
from edutensor.testing import references
from edutensor.testing.cases import JUNK, Argument, Case, Values, elements
from edutensor.testing.composites import COMPOSITES
from edutensor.testing.report import Failure

_MARGIN = 32  # elements after `out`: more than the widest vector that a kernel might store


@contextmanager
def holding(allocator: Allocator, *contents: Bytes) -> Iterator[list[Any]]:
    """Buffers that hold `contents`, and are freed afterwards."""
    with ExitStack() as stack:
        buffers = []
        for data in contents:
            buffers.append(allocator.allocate(data.size))
            stack.callback(allocator.free, buffers[-1])
            allocator.upload(buffers[-1], 0, data.copy())
        yield buffers


def read(allocator: Allocator, buffer: Any, nbytes: int, offset: int = 0) -> Bytes:
    data = np.full(nbytes, ~np.uint8(JUNK))
    allocator.download(buffer, offset, data)
    return data


def raised(error: Exception) -> Failure:
    """An exception as a failure, with the innermost line of code that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if "numpy" not in Path(f.filename).parts), frames[-1])
    place = f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}"
    return Failure(f"it raised {type(error).__name__}: {error}", (f"raised at {place}",))


def differences(problem: str, expected: Values, actual: Values, wrong: Values) -> Failure | None:
    """The first few elements at which `wrong` is set, side by side."""
    if not wrong.any():
        return None
    places = [tuple(place.tolist()) for place in np.argwhere(wrong)[:6]]
    rows = tuple((str(list(p)), str(expected[p]), str(actual[p])) for p in places)
    return Failure(f"{problem} ({np.count_nonzero(wrong):,} of {wrong.size:,})", rows=rows)


def _compare(case: Case, before: list[Values], actual: Values) -> Failure | None:
    reference = COMPOSITES.get(case.kernel) or getattr(references, case.kernel)
    expected, slack = reference(*([case.op] if case.op else []), *before, *case.extra)
    if actual.dtype == bool:  # any byte but 0 and 1 would upset the next kernel
        expected, actual = expected.astype(np.uint8), actual.view(np.uint8)
    wrong = np.asarray(expected != actual)
    if is_float(actual.dtype):
        near = abs(expected.astype(np.float64) - actual) <= slack
        wrong &= ~(near & np.isfinite(expected)) & ~(np.isnan(expected) & np.isnan(actual))
        if case.op in ("copy", "negative", "abs"):
            wrong |= (expected == 0) & (np.signbit(expected) != np.signbit(actual))
        if case.op == "pow":  # C says inf. numpy and PyTorch say NaN when they take a square root.
            wrong &= ~((before[1] == -np.inf) & (before[2] == 0.5) & np.isnan(actual))
    untouched = case.kernel != "scatter" and set(actual[wrong].tobytes()) == {JUNK}
    problem = "elements of out were never written" if untouched else "elements of out are wrong"
    return differences(problem, expected, actual, wrong)


def _lay_out(case: Case) -> list[tuple[Argument, View, Bytes]]:
    """Each view with the bytes of its buffer, `out` first."""
    out = case.out if case.in_place is None else case.inputs[case.in_place]
    others = [a for a in case.inputs if a.axes is not None and a is not out]
    laid_out = [(out, *out.lay_out(_MARGIN)), *((a, *a.lay_out()) for a in others)]
    if case.together:
        (a, first, before), (b, second, after) = laid_out[-2:]
        both, shift = np.concatenate([before, after]), before.size // second.dtype.itemsize
        laid_out[-2:] = (a, first, both), (b, second._replace(offset=second.offset + shift), both)
    return laid_out


def _try(backend: Backend, case: Case) -> Failure | None:
    arguments, views, memories = zip(*_lay_out(case), strict=True)
    names = [arguments[0].name, *(a.name for a in case.inputs)]
    numbers = {a.name: a.values for a in case.inputs if a.axes is None}
    distinct = {id(memory): memory for memory in memories}  # two inputs may share one
    try:
        with holding(backend.allocator, *distinct.values()) as held:
            buffer_of = dict(zip(distinct, held, strict=True))
            buffers = [buffer_of[id(memory)] for memory in memories]
            given: dict[str, Any] = {name: values[()] for name, values in numbers.items()}
            for argument, view, buffer in zip(arguments, views, buffers, strict=True):
                given[argument.name] = view._replace(buffer=buffer)
            kernel = getattr(backend.kernels, case.kernel)
            kernel(*([case.op] if case.op else []), *map(given.get, names), *case.extra)
            pairs = zip(buffers, memories, strict=True)
            results = [read(backend.allocator, buffer, memory.size) for buffer, memory in pairs]
    except OutOfMemoryError:
        raise  # the device is too small or too full for this case, which is no kernel's fault
    except Exception as error:
        return raised(error)

    before = numbers | {
        a.name: elements(view, memory)
        for a, view, memory in zip(arguments, views, memories, strict=True)
    }
    actual = elements(views[0], results[0])
    with np.errstate(all="ignore"):
        if failure := _compare(case, [before[name] for name in names], actual):
            return failure
    actual[...] = before[names[0]]  # with out put back, every buffer must be as it was
    for argument, view, old, new in zip(arguments, views, memories, results, strict=True):
        if not np.array_equal(old, new):
            changed = (old != new).reshape(-1, view.dtype.itemsize).any(axis=1)
            problem = f"it changed elements in the buffer of the input {argument.name}"
            if argument is arguments[0]:
                problem = "it wrote outside out, to other elements of its buffer"
            dtype = np.uint8 if view.dtype == bool else view.dtype
            return differences(problem, old.view(dtype), new.view(dtype), changed)
    return None


def _show(values: Values) -> str:
    text = np.array2string(
        values, separator=", ", threshold=24, edgeitems=2, formatter={"all": str}
    )
    return " ".join(text.split())


def _describe(case: Case) -> Iterator[str]:
    laid_out = _lay_out(case)
    names = [laid_out[0][0].name, *(a.name for a in case.inputs), *map(repr, case.extra)]
    yield f"{case.kernel}({', '.join([repr(case.op), *names] if case.op else names)})"
    for argument, view, memory in laid_out:
        line = f"{argument.name}: {view.dtype}, shape {view.shape}, strides {view.strides}"
        line += f", offset {view.offset}"
        if argument.name != "out" or case.kernel == "scatter":
            line += f" = {_show(elements(view, memory))}"
        yield line
    for number in case.inputs:
        if number.axes is None:
            yield f"{number.name}: the {number.values.dtype} number {number.values!s}"


def judge(backend: Backend, case: Case) -> Failure | None:
    """None if the device gets the case right, and otherwise the smallest failure found from it."""
    failure = _try(backend, case)
    if failure is None:
        return None
    hint, attempts = "", 400
    while attempts:
        for simpler in islice(case.simpler(), attempts):
            attempts -= 1
            try:
                smaller = _try(backend, simpler)
            except OutOfMemoryError:
                continue
            if smaller:
                case, failure = simpler, smaller
                break
        else:
            if attempts and case.special_traits():  # every simpler case was tried, and passed
                hint = f"This case fails only when {' and '.join(case.special_traits())}."
            break
    return replace(failure, case=(*_describe(case), *failure.case), hint=hint)
