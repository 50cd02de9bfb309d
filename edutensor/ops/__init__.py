"""Every op that is not in the core, in a file for each family. `table` lists them all.

Importing this package attaches them to the core's `Tensor`. A function whose first argument is a
tensor is usually a method too, so `relu(x)` and `x.relu()` are the same function.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from edutensor import absent

if TYPE_CHECKING:  # the same class, but with the table's methods in sight
    from typing_extensions import TypeIs

    from edutensor.ops.table import Tensor
else:
    from edutensor.core import Tensor

__all__ = ["Tensor", "is_tensor"]


def is_tensor(obj: object) -> TypeIs[Tensor]:
    """Whether something is a tensor."""
    return isinstance(obj, Tensor)


from edutensor.ops import table  # noqa: E402, F401  (the ops need the two names above)

absent.explain_missing_names(globals())  # as `torch.ops`, it is asked for compiled ops
