"""`Size`, the type of `Tensor.shape`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING


class Size(tuple[int, ...]):
    """A shape. It is a tuple."""

    def numel(self) -> int:
        """The number of elements in this shape."""
        return math.prod(self)

    if not TYPE_CHECKING:  # a part of a shape, or two joined, is a shape

        def __getitem__(self, key):
            found = tuple.__getitem__(self, key)
            return Size(found) if isinstance(key, slice) else found

        def __add__(self, other):
            return Size(tuple(self) + other)

    def __repr__(self) -> str:
        return f"edutensor.Size({list(self)})"
