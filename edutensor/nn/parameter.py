"""A parameter is a tensor that a module owns and an optimizer updates.

It differs from other tensors only in its class, which is how a module knows to list it.
"""

from edutensor.ops import errors
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import empty

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf over the storage of `data`. As an attribute of a module, it is in `parameters()`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor | None):
            raise errors.not_a_tensor(data)
        self._array = (empty(0) if data is None else data)._array
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
