"""The earlier home of `Size` and of some methods of `Tensor`, which stored pickles name."""

from edutensor.tensors.core import Tensor as Attributes
from edutensor.tensors.size import Size

__all__ = ["Attributes", "Size"]
