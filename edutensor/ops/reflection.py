"""Operators with the tensor on the right: `2 - x` calls `x.__rsub__(2)`.

numpy leaves `array - x` to us, so that the result stays in the graph. It leaves `array -= x` to us
in the very same way, and a new tensor would then take the array's name while the array kept its
values. Only the caller's instruction tells the two apart.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from edutensor.ops import Tensor, subclasses

_BINARY_OP = dis.opmap["BINARY_OP"]
_AUGMENTED = range(13, 26)  # its arguments from += to ^=


def _is_augmented(frame: FrameType) -> bool:
    while frame.f_globals is vars(subclasses) and frame.f_back:  # these only pass the call on
        frame = frame.f_back
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return opcode == _BINARY_OP and argument in _AUGMENTED


def reflected(
    op: Callable[[Any, Any], Tensor], in_place: Callable[[Any, Any], Any]
) -> Callable[[Any, Any], Tensor]:
    """The method that applies `op` with the operands the other way round."""

    def method(self: Any, other: Any) -> Any:
        if isinstance(other, np.ndarray) and _is_augmented(sys._getframe(1)):
            return in_place(other, self.numpy())
        return op(other, self)

    return method
