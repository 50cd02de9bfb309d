"""The values that a distribution's parameters and samples may have."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from edutensor import absent
from edutensor.ops import Tensor


class Constraint:
    """One of your own defines `check`, which tests each element of a tensor."""

    def check(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no check(). Define one.")


class Rule(Constraint):
    """A test, with the words that describe it in an error."""

    def __init__(self, words: str, test: Callable[[Tensor], Tensor]) -> None:
        self.words, self.test = words, test

    def check(self, value: Tensor) -> Tensor:
        return self.test(value)

    def __str__(self) -> str:
        return self.words


def greater_than(lower_bound: Tensor | float) -> Rule:
    return Rule("above its lower bound", lambda x: x > lower_bound)


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Rule:
    return Rule("from low to high", lambda x: (x >= lower_bound) & (x <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Rule:
    words, inside = f"from {lower_bound} to {upper_bound}", interval(lower_bound, upper_bound)
    return Rule(f"a whole number {words}", lambda x: inside.check(x) & (x % 1 == 0))


real = Rule("a number", lambda x: ~x.isnan())
real_vector = Rule("numbers", lambda x: real.check(x).all(-1))
positive = Rule("above 0, as exp or softplus makes it", lambda x: x > 0)
nonnegative = Rule("0 or more", lambda x: x >= 0)
nonnegative_integer = Rule("a whole number from 0 up", lambda x: (x >= 0) & (x % 1 == 0))
unit_interval = Rule("from 0 to 1", interval(0, 1).check)
boolean = Rule("0 or 1", lambda x: (x == 0) | (x == 1))

if not TYPE_CHECKING:

    def __getattr__(name):
        """PyTorch's other constraints can be named, and raise when they would check a value."""
        return getattr(absent.Part("distributions.constraints"), name)
