"""A parameter is a tensor that a module owns and an optimizer updates.

It differs from other tensors only in its class, which is how a module knows to list it.
"""

from __future__ import annotations

from typing import Any, NoReturn, Self

from edutensor.core.errors import not_a_tensor
from edutensor.ops import Tensor
from edutensor.ops.factories import empty

__all__ = ["Parameter", "UninitializedParameter"]


class Parameter(Tensor):
    """A leaf over the storage of `data`. As an attribute of a module, it is in `parameters()`."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if not isinstance(data, Tensor | None):
            raise not_a_tensor(data)
        return cls._make_subclass(cls, empty(0) if data is None else data, requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """As in PyTorch, `__new__` has done the work, and a subclass may take more arguments."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class UninitializedParameter(Parameter):
    """A parameter whose shape is not known yet."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises, until the layer has been called."""
        raise ValueError(
            "This parameter of a lazy layer has no shape yet. Call the model on a batch first."
        )

    numel = normal_ = uniform_ = fill_ = zero_ = _refuse

    def __repr__(self) -> str:
        return "<UninitializedParameter>"
