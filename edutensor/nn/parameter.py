"""A parameter is a tensor that a module owns and an optimizer updates.

It differs from other tensors only in its class, which is how a module knows to list it.
"""

from __future__ import annotations

from typing import Any, NoReturn, Self

from edutensor.core.errors import not_a_tensor
from edutensor.ops import Tensor
from edutensor.ops.factories import empty

__all__ = ["Buffer", "Parameter", "UninitializedParameter", "is_lazy"]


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
    _repr_html_ = None  # type: ignore[assignment]  # so a notebook shows the text

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


def is_lazy(param: object) -> bool:
    """Whether this is a parameter whose shape is not known yet."""
    return isinstance(param, UninitializedParameter)


class _MarkedAsBuffer(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(metaclass=_MarkedAsBuffer):
    """Gives a plain tensor over `data`, marked so that a module registers it as a buffer."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if not isinstance(data, Tensor | None):
            raise not_a_tensor(data)
        marked = empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(_is_buffer=True, persistent=persistent)
        return marked
