"""PyTorch's oldest way to make tensors: a class for each dtype and place, such as `LongTensor`."""

from __future__ import annotations

from typing import Any

from edutensor.core import dtypes
from edutensor.core.dtypes import DType, DTypeLike
from edutensor.ops import Tensor
from edutensor.ops.construction import as_pytorch_reads
from edutensor.ops.factories import tensor
from edutensor.registry import DeviceLike, get_default_device, host

_WORDS = ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")
_NAMES = dict(zip(dtypes.ALL, _WORDS, strict=True))


class TensorType(type):
    """The class of `FloatTensor` and its like. They make plain tensors, and recognise them."""

    dtype: DType
    is_cuda: bool

    def __call__(cls, *data: Any, device: DeviceLike | None = None) -> Tensor:
        place = device or ("cuda" if cls.is_cuda else get_default_device())
        return tensor(as_pytorch_reads(data), dtype=cls.dtype, device=place)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, Tensor) and converted(x) == cls._text()

    def _text(cls) -> str:
        return f"torch{'.cuda' * cls.is_cuda}.{cls.__name__}"


def _types(is_cuda: bool) -> dict[str, TensorType]:
    return {
        f"{name}Tensor": TensorType(
            f"{name}Tensor",
            (),
            {
                "dtype": dtype,
                "is_cuda": is_cuda,
                "__doc__": f"A tensor of {dtype.name}, from data, or of zeros from sizes.",
            },
        )
        for dtype, name in _NAMES.items()
    }


on_host, on_cuda = _types(False), _types(True)
_BY_TEXT = {kind._text(): kind for kind in (*on_host.values(), *on_cuda.values())}


def converted(self: Tensor, dtype: DTypeLike | None = None) -> Any:
    """`to(dtype)`, or to a type such as `LongTensor`. With no argument, its type's name."""
    if dtype is None:
        return f"torch{'.cuda' * (self.device is not host())}.{_NAMES[self.dtype]}Tensor"
    kind = _BY_TEXT.get(dtype, dtype) if isinstance(dtype, str) else dtype
    if isinstance(kind, TensorType):
        return self.to("cuda" if kind.is_cuda else host(), kind.dtype)
    return self.to(dtype=dtypes.as_dtype(kind))
