"""How a tensor shows itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from edutensor.arrays import transfer

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def as_text(x: Tensor) -> str:
    values = np.array2string(transfer.download(x._array, "print"), separator=", ", prefix="tensor(")
    return f"tensor({values}, device='{x.device}', dtype={x.dtype})"


def as_card(x: Tensor) -> str | None:
    return None
