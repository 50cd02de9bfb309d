"""A parameter is a tensor that a module owns and an optimizer updates.

It differs from other tensors only in its class, which is how a module knows to list it.
"""

from __future__ import annotations

from typing import Any, NoReturn

from edutensor.ops import errors
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import empty

__all__ = ["Parameter", "UninitializedParameter"]


class Parameter(Tensor):
    """A leaf over the storage of `data`. As an attribute of a module, it is in `parameters()`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor | None):
            raise errors.not_a_tensor(data)
        self._array = (empty(0) if data is None else data)._array
        self.requires_grad = requires_grad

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
