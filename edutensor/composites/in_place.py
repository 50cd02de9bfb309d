"""The in-place forms of functions, such as `x.sqrt_()`, and of views, such as `x.unsqueeze_(0)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from edutensor.autograd.modes import enable_grad
from edutensor.events.observer import traced
from edutensor.ops.inplace import update_with
from edutensor.tensors.core import Tensor

_TESTS = ("eq", "ne", "lt", "le", "gt", "ge")
_VIEWS = ("squeeze", "unsqueeze", "t", "transpose")


def in_place_form(name: str) -> Callable[..., Tensor]:
    """The method `name_`, which does what the method `name` does, to the tensor itself."""
    function = getattr(Tensor, name)

    def write(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if name in _TESTS:  # the answer has no history, but the tensor keeps its place in the graph
            return x.copy_(function(x, *args, **kwargs))
        return update_with(x, function, *args, **kwargs)

    def restride(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if x.requires_grad and x.is_leaf:
            raise RuntimeError(
                f"{name}_ cannot change the shape of a leaf that requires a gradient. Use "
                f"{name}, which gives a view."
            )
        with enable_grad():
            view = function(x, *args, **kwargs)
        x._array, x._edge = view._array, view._edge
        return x

    method: Any = restride if name in _VIEWS else write
    method.__name__, method.__doc__ = f"{name}_", f"`{name}`, in place."
    method.__signature__ = inspect.signature(function)
    return traced(method)


def detach_(x: Tensor) -> Tensor:
    """Drop this tensor's history, so that it becomes a leaf."""
    plain = x.detach()
    x._edge, x._alias, x._cut = plain._edge, plain._alias, plain._cut
    return x
