"""Operators with the tensor on the right: `2 - x` calls `x.__rsub__(2)`.

numpy leaves `array - x` to us, so that the result stays in the graph. It leaves `array -= x` to us
in the very same way, and a new tensor would then take the array's name while the array kept its
values. Only the caller's instruction tells the two apart.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from edutensor.core.op import ADD, DIV, MUL, SUB
from edutensor.ops import Tensor, subclasses
from edutensor.ops.comparison import bitwise_and, bitwise_or, bitwise_xor
from edutensor.ops.linalg import matmul
from edutensor.ops.power import pow
from edutensor.ops.rounded_division import floor_divide, remainder

_BINARY_OP = dis.opmap["BINARY_OP"]
_AUGMENTED = range(13, 26)  # its arguments from += to ^=


def _is_augmented(frame: FrameType) -> bool:
    while frame.f_globals is vars(subclasses) and frame.f_back:  # these only pass the call on
        frame = frame.f_back
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return opcode == _BINARY_OP and argument in _AUGMENTED


def _reflect(op: Callable[..., Any], in_place: Callable[..., Any], x: Any, other: Any) -> Tensor:
    is_update = isinstance(other, np.ndarray) and _is_augmented(sys._getframe(2))
    result: Tensor = in_place(other, x.numpy()) if is_update else op(other, x)
    return result


class ReflectedOperators:
    """`Tensor` gets these through its table."""

    __array_priority__ = 1000  # in `array * tensor`, numpy leaves the work to us

    def __radd__(self, other: Any) -> Tensor:
        return _reflect(ADD, operator.iadd, self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return _reflect(SUB, operator.isub, self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return _reflect(MUL, operator.imul, self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return _reflect(DIV, operator.itruediv, self, other)

    def __rfloordiv__(self, other: Any) -> Tensor:
        return _reflect(floor_divide, operator.ifloordiv, self, other)

    def __rmod__(self, other: Any) -> Tensor:
        return _reflect(remainder, operator.imod, self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return _reflect(pow, operator.ipow, self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return _reflect(matmul, operator.imatmul, self, other)

    def __rand__(self, other: Any) -> Tensor:
        return _reflect(bitwise_and, operator.iand, self, other)

    def __ror__(self, other: Any) -> Tensor:
        return _reflect(bitwise_or, operator.ior, self, other)

    def __rxor__(self, other: Any) -> Tensor:
        return _reflect(bitwise_xor, operator.ixor, self, other)
