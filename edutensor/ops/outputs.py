"""`out=`, once for all functions: the result is computed as usual, and then copied into `out`.

So it saves no memory here, and the views show the copy.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from edutensor.core.errors import place
from edutensor.core.events import state
from edutensor.ops import Tensor, errors

F = TypeVar("F", bound=Callable[..., Any])


def computed_into(out: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """As in PyTorch, a reduction such as `sum` works in the dtype of `out`."""
    dtype = inspect.signature(function).parameters.get("dtype")
    if isinstance(out, Tensor) and dtype and dtype.kind is dtype.KEYWORD_ONLY:
        kwargs = {"dtype": out.dtype} | kwargs
    return written_to(out, function(*args, **kwargs))


def written_to(out: Any, result: Any) -> Any:
    """Copy a result, or each of several, into what the caller gave as `out=`."""
    if out is None:
        return result
    if isinstance(result, tuple) and isinstance(out, tuple | list) and len(out) == len(result):
        return getattr(result, "_make", tuple)(map(written_to, out, result))
    if not isinstance(out, Tensor) or not isinstance(result, Tensor):
        raise TypeError(
            "out= takes a tensor for each tensor that the function returns, but it got "
            f"{type(out).__name__} for a result of type {type(result).__name__}."
        )
    if state.grad_enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            "A call with out= has no gradient, but one of its tensors requires grad. Assign the "
            "result to a variable, or make the call under no_grad()."
        )
    if out.device is not result.device:
        raise RuntimeError(
            f"The result is on {place(result)}, but out= is on {place(out)}. Move it with .to()."
        )
    if result.dtype._category > out.dtype._category:
        raise errors.cannot_hold(result.dtype, out.dtype)
    if out.shape != result.shape:
        if out.numel():
            shapes = f"{tuple(out.shape)} to {tuple(result.shape)}"
            errors.warn(f"out= was resized from {shapes}. Pass empty(0).")
        out.mutable_data(shape=result.shape)
    return out.copy_(result)


def fills_out(factory: F) -> F:
    """Give `out=` to a factory. The dtype and the device are then those of `out`."""

    @functools.wraps(factory)
    def call(*args: Any, out: Any = None, **settings: Any) -> Any:
        if not isinstance(out, Tensor):
            return written_to(out, factory(*args, **settings))
        if settings.get("dtype") not in (None, out.dtype):
            raise RuntimeError(f"dtype= is {settings['dtype']}, but out= is {out.dtype}. Omit it.")
        wants_grad = settings.pop("requires_grad", False)
        settings |= {"dtype": out.dtype, "device": settings.get("device") or out.device}
        written_to(out, factory(*args, **settings))
        return out.requires_grad_() if wants_grad else out

    return cast(F, call)
