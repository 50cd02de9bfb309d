"""Where a tensor lives, what it holds and how it is laid out are three independent choices."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any, TypedDict

from edutensor.core.dtypes import DType, DTypeLike, as_dtype
from edutensor.registry import Device, DeviceLike


class Layout(enum.Enum):
    """How a tensor keeps its values: all of them, or only those that are not zero."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    sparse_csr = enum.auto()

    def __repr__(self) -> str:
        return f"edutensor.{self.name}"

    __str__ = __repr__


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class TensorOptions:
    """An immutable set of choices for a new tensor. A field that is None is not set."""

    device: Device | None
    dtype: DType | None
    layout: Layout | None
    requires_grad: bool | None

    def __init__(
        self,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        layout: Layout | None = None,
        requires_grad: bool | None = None,
    ) -> None:
        if not isinstance(layout, Layout | None):
            raise TypeError(f"layout is strided, sparse_coo or sparse_csr, not {layout!r}.")
        if not isinstance(requires_grad, bool | None):
            raise TypeError(f"requires_grad must be True or False, not {requires_grad!r}.")
        vars(self).update(
            device=None if device is None else Device(device),
            dtype=None if dtype is None else as_dtype(dtype),
            layout=layout,
            requires_grad=requires_grad,
        )

    def _set_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def replace(self, **changes: Any) -> TensorOptions:
        """A copy with some fields changed. None unsets a field."""
        return TensorOptions(**vars(self) | changes)

    def merge(self, other: TensorOptions) -> TensorOptions:
        """A copy in which the fields that `other` has set win."""
        if not isinstance(other, TensorOptions):
            raise TypeError(
                f"TensorOptions are needed here, not {type(other).__name__}: nothing converts to "
                "them by itself. Write TensorOptions(dtype=..., device=...) or tensor.options()."
            )
        return self.replace(**other._set_fields())

    def __repr__(self) -> str:
        fields = self._set_fields() | ({"device": str(self.device)} if self.device else {})
        return f"TensorOptions({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


class Settings(TypedDict, total=False):
    """The keyword arguments that every factory takes. Those given singly win over `options`."""

    dtype: DTypeLike | None
    device: DeviceLike | None
    layout: Layout | None
    requires_grad: bool | None
    options: TensorOptions | None
    pin_memory: bool


def chosen(settings: Settings, fallback: TensorOptions | None = None) -> TensorOptions:
    """One set of options from a factory's keyword arguments."""
    singles: dict[str, Any] = dict(settings)
    if unknown := singles.keys() - Settings.__optional_keys__:
        raise TypeError(
            f"{min(unknown)}= is not supported. A new tensor takes dtype, device, layout, "
            "requires_grad and options."
        )
    singles.pop("pin_memory", None)  # a hint for speed
    options = singles.pop("options", None)
    result = fallback or TensorOptions()
    return (result if options is None else result.merge(options)).merge(TensorOptions(**singles))
