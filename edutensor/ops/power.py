"""Powers. At a base or an exponent of 0 the usual derivatives give NaN, so those are set apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from edutensor.core.array import Array
from edutensor.core.launch import elementwise
from edutensor.core.op import BinaryOp, promote
from edutensor.ops import Tensor, errors, is_tensor
from edutensor.ops.operands import Operand
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable


def _power(a: Any, b: Any) -> Array:
    if isinstance(b, Array) and b.dtype.numpy.kind == "i":
        # 1 / a**n is cut off to 0, unless a is 1 or -1. Kernels need not know that.
        is_number = not isinstance(a, Array)
        is_unit = abs(a) == 1 if is_number else elementwise("equal", elementwise("abs", a), 1)
        kept = elementwise("bitwise_or", elementwise("less_equal", 0, b), is_unit)
        return elementwise("where", kept, elementwise("pow", a, elementwise("abs", b)), 0)
    if not isinstance(b, Array) and b == 2:
        return elementwise("multiply", a, a)
    if not isinstance(b, Array) and abs(b) == 0.5:
        return elementwise("sqrt", a) if b > 0 else elementwise("divide", 1, elementwise("sqrt", a))
    return elementwise("pow", a, b)


def _by_base(grad: Tensor, a: Tensor, b: Any) -> Tensor:
    if is_tensor(b):
        return where(b == 0, 0, grad * (b * a ** (b - 1)))
    return (
        grad._zeros()
        if b == 0
        else grad * (b * (a if b == 2 and not a.requires_grad else a ** (b - 1)))
    )


def _by_exponent(grad: Tensor, a: Any, b: Tensor, out: Tensor) -> Tensor:
    with np.errstate(all="ignore"):
        log = a.log() if is_tensor(a) else float(np.log(float(a)))
    return grad * where((b >= 0) & (a == 0), 0, out * log)


POW = BinaryOp("pow", _power, a=_by_base, b=_by_exponent)


@overridable
def pow(input: Tensor, exponent: Operand) -> Tensor:
    """`input ** exponent`."""
    if not is_tensor(input) or not input.dtype.is_floating_point:
        input, exponent = promote(input, exponent)
    if isinstance(exponent, int) and not input.dtype.is_floating_point:
        if exponent < 0:
            raise RuntimeError("An integer to a negative power is no integer. Use .float() first.")
        errors.check_fits(exponent, input.dtype)
    return POW(input, exponent)


@overridable
def square(input: Tensor) -> Tensor:
    """`input ** 2`."""
    return pow(input, 2)
