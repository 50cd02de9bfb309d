"""Compares an answer with the right one.

A rejection gives the expected value and the actual one. It names a mistake only on evidence, and
the usual evidence is that the answer equals what that mistake would give.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np

from edutensor import Tensor
from edutensor.course.checking import require, tried

_T = TypeVar("_T")
Mistake: TypeAlias = tuple[object, str]
"""What a mistake would give, and the sentence that names it."""

KEEP_THE_GRAPH = {
    "detach()": "numpy cannot take a tensor that requires a gradient, and taking the values out "
    "would cut the graph. Use the tensor's own ops."
}
"""For `tried`, in an exercise whose result needs its gradient."""


def plain(value: object) -> Any:
    """Tensors, arrays and tuples as Python's numbers and lists."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def same(found: object, expected: object, tolerance: float = 1e-4) -> bool:
    """Equal in shape and values. Where a float is expected, that is up to rounding."""
    a, b = plain(found), plain(expected)
    if isinstance(b, list):
        is_alike = isinstance(a, list) and len(a) == len(b)
        return is_alike and all(same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(b, dict):
        is_alike = isinstance(a, dict) and set(a) == set(b)
        return is_alike and all(same(a[key], b[key], tolerance) for key in b)
    if isinstance(a, Real) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=1e-12)
    if isinstance(a, Real) and not isinstance(a, int) and isinstance(b, int):
        return float(a) == b
    # With `a == b` the answer would be its own judge, and could claim to equal everything.
    kind: Any = type(b)
    return kind.__eq__(b, a) is True


def shown(value: object) -> str:
    """A value as a student would write it."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join([*map(shown, value[:12]), *(["..."] if len(value) > 12 else [])])
        comma = "," if len(value) == 1 else ""
        return f"[{items}]" if isinstance(value, list) else f"({items}{comma})"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def contrast(what: str, found: object, expected: object) -> str:
    """A sentence with the expected and the actual value, which names no mistake."""
    return f"{what} should be {shown(expected)}, but it is {shown(found)}."


def expect(
    what: str,
    found: object,
    expected: object,
    *mistakes: Mistake,
    tolerance: float = 1e-4,
    hint: str = "",
) -> None:
    """Reject a result of the student's code, unless it is the expected one.

    `hint` must hold for any wrong result, and is given when no mistake is recognized.
    """
    if not same(found, expected, tolerance):
        named = next((words for value, words in mistakes if same(found, value, tolerance)), hint)
        raise AssertionError(f"{contrast(what, found, expected)} {named}".strip())


def predicted(name: str, found: object, expected: object, *mistakes: Mistake, how: str) -> None:
    """Reject a prediction. A known mistake is named without giving the answer away.

    Any other gets the right value, and `how` to work it out.
    """
    if not same(found, expected):
        named = next((f"`{name}`: {words}" for value, words in mistakes if same(found, value)), "")
        raise AssertionError(named or f"{contrast(f'`{name}`', found, expected)} {how}")


def chosen(
    answers: Mapping[str, object], key: str, choices: Sequence[object], truth: object, reason: str
) -> None:
    """Reject one entry of a table of choices. The reason must hold whichever was chosen."""
    given, (*others, last) = plain(answers.get(key)), map(shown, choices)
    is_a_choice = any(same(given, choice) for choice in choices)
    require(is_a_choice, f"Write {', '.join(others)} or {last} for `{key}`, not {given!r}.")
    expect(f"The answer for `{key}`", given, truth, hint=reason)


def returned(name: str, value: object, kind: type[_T], wanted: str) -> _T:
    """What a function of the student's returned, if it is of the kind that was asked for."""
    require(value is not None, _returns_none(name, wanted))
    if not isinstance(value, kind):
        found = "a tensor" if isinstance(value, Tensor) else f"a `{type(value).__name__}`"
        raise AssertionError(f"`{name}` should return {wanted}, but it returns {found}.")
    return value


def tensor_from(name: str, value: object) -> Tensor:
    """What a function returned, if it is a tensor."""
    return returned(name, value, Tensor, "a tensor")


def number_from(name: str, value: object) -> float:
    """What a function returned, if it is a number."""
    require(
        not isinstance(value, Tensor),
        f"`{name}` should return a Python number, but it returns a tensor. Use .item().",
    )
    return float(returned(name, value, Real, "a Python number"))  # type: ignore[type-abstract]


def floats_from(name: str, value: object) -> list[Any]:
    """What a function returned, if it is a list of floats."""
    for x in (numbers := returned(name, value, list, "a list of Python floats")):
        wrong = f"The list should hold Python floats, but it holds a `{type(x).__name__}`."
        require(isinstance(x, float | np.floating), wrong)
    return numbers


def _returns_none(name: str, wanted: str) -> str:
    return f"`{name}` should return {wanted}, but it returns None. Is a `return` missing?"


def expect_calls(
    name: str,
    function: Callable[..., object],
    cases: Sequence[tuple[Any, ...]],
    right: Callable[..., object],
    *mistakes: tuple[Callable[..., object], str],
    arguments: Callable[[Any], str] = lambda case: ", ".join(map(shown, case)),
) -> None:
    """Reject a function at the first case on which it differs from the right one.

    One number can match a mistake by chance, so a mistake is named only if it explains every case.
    """

    def explains(mistake: Callable[..., object]) -> bool:
        return all(same(_outcome(function, case), _outcome(mistake, case)) for case in cases)

    for case in cases:
        call, expected = f"{name}({arguments(case)})", right(*case)
        with tried(f"In `{call}`"):
            found = function(*copy.deepcopy(case))
        require(found is not None, _returns_none(call, shown(expected)))
        if not same(found, expected):
            named = next((words for mistake, words in mistakes if explains(mistake)), "")
            raise AssertionError(f"{contrast(f'`{call}`', found, expected)} {named}".strip())


def _outcome(function: Callable[..., object], case: tuple[Any, ...]) -> object:
    try:
        return function(*copy.deepcopy(case))
    except Exception:
        return "an error"
