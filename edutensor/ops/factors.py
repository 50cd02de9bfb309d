"""Updates by a factor that changes from step to step, such as a learning rate.

Usually that is a number. In a captured step it is a 0-d tensor, which each replay fills afresh.
Both ways give the same result: a factor keeps its digits, even beside float16.
"""

from __future__ import annotations

from typing import TypeAlias

from edutensor.core.dtypes import working
from edutensor.ops import Tensor, is_tensor

Factor: TypeAlias = "float | Tensor"


def _widened(x: Tensor) -> Tensor:
    return x._convert(x.device, working(x.dtype), "precision")


def scale_(x: Tensor, factor: Factor) -> Tensor:
    """`x *= factor`."""
    is_narrow = is_tensor(factor) and x.dtype is not factor.dtype
    return x.copy_(_widened(x) * factor) if is_narrow else x.mul_(factor)


def add_scaled_(x: Tensor, other: Tensor, factor: Factor) -> Tensor:
    """`x += factor * other`."""
    return x.add_(_widened(other) * factor) if is_tensor(factor) else x.add_(other, alpha=factor)
