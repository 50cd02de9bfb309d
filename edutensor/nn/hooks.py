"""What a module's call does around `forward`, when hooks have been registered on it.

A backward hook needs the gradients of all inputs, or of all outputs, at one moment. So they pass
together through one node, which changes no value and calls back when backward reaches it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor.autograd.function import Function, FunctionCtx
from edutensor.autograd.hooks import HookHandle
from edutensor.autograd.modes import is_grad_enabled
from edutensor.core.events import intercept
from edutensor.ops import Tensor

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module

Hook = Callable[..., Any]
_Gradients = tuple[Tensor | None, ...]


class WithKeywords:
    """Marks a hook that is also given the call's keyword arguments."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


def register(
    module: Module, table: str, hook: Hook, prepend: bool = False, with_kwargs: bool = False
) -> HookHandle:
    hooks, module._has_hooks = vars(module).setdefault(table, {}), True
    earlier = list(hooks) if prepend else []
    handle = HookHandle(hooks, WithKeywords(hook) if with_kwargs else hook)
    hooks.update({key: hooks.pop(key) for key in earlier})
    return handle


def hooks_of(module: Module, table: str) -> list[Hook]:
    return list(vars(module).get(table, {}).values())


def _run(hook: Hook, *args: Any) -> Any:
    own = hook.hook if isinstance(hook, WithKeywords) else hook
    return intercept("hook", partial(hook, *args), own, args)


def call(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for hook in hooks_of(module, "_forward_pre_hooks"):
        if isinstance(hook, WithKeywords):
            args, kwargs = _run(hook, module, args, kwargs) or (args, kwargs)
        elif (changed := _run(hook, module, args)) is not None:
            args = changed if isinstance(changed, tuple) else (changed,)
    is_watched = hooks_of(module, "_backward_hooks") or hooks_of(module, "_backward_pre_hooks")
    watch = _BackwardWatch(module, args) if is_watched and is_grad_enabled() else None
    if watch:
        args = _passed(args, watch.at_inputs)
    out = module._call_forward(args, kwargs)
    for hook in hooks_of(module, "_forward_hooks"):
        given = (args, kwargs) if isinstance(hook, WithKeywords) else (args,)
        if (changed := _run(hook, module, *given, out)) is not None:
            out = changed
    if watch and isinstance(out, tuple):
        return getattr(out, "_make", tuple)(_passed(out, watch.at_outputs))
    return _passed((out,), watch.at_outputs)[0] if watch else out


class _BackwardWatch:
    """Calls the backward hooks for one call of a module."""

    def __init__(self, module: Module, args: tuple[Any, ...]) -> None:
        self.module, self.inputs, self.is_reached = module, len(args), any(map(_is_tracked, args))
        self.of_outputs: _Gradients | None = None

    def at_outputs(self, grads: _Gradients) -> _Gradients:
        self.of_outputs = grads = self._through("_backward_pre_hooks", grads)
        if not self.is_reached:  # backward stops before the inputs
            self.at_inputs((None,) * self.inputs)
        return grads

    def at_inputs(self, grads: _Gradients) -> _Gradients:
        of_outputs, self.of_outputs = self.of_outputs, None
        return grads if of_outputs is None else self._through("_backward_hooks", grads, of_outputs)

    def _through(self, table: str, grads: _Gradients, *more: _Gradients) -> _Gradients:
        for hook in hooks_of(self.module, table):
            if (changed := _run(hook, self.module, grads, *more)) is not None:
                if not isinstance(changed, tuple | list) or len(changed) != len(grads):
                    raise RuntimeError(
                        f"A backward hook returns None, or a tuple of {len(grads)} gradients."
                    )
                grads = tuple(changed)
        return grads


def _is_tracked(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


class BackwardHook(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, report: Hook, *tensors: Tensor) -> tuple[Tensor, ...]:
        vars(ctx)["report"] = report
        return tuple(x.clone() for x in tensors)  # a later layer may write into them

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Tensor) -> _Gradients:
        return None, *vars(ctx)["report"](grads)


def _passed(values: tuple[Any, ...], report: Callable[[_Gradients], _Gradients]) -> tuple[Any, ...]:
    """The same values. `report` will get a gradient or None for each, and may change them."""
    places, count = [n for n, x in enumerate(values) if _is_tracked(x)], len(values)
    if not places:
        return values

    def with_gaps(grads: _Gradients) -> _Gradients:
        changed = report(tuple(map(dict(zip(places, grads, strict=True)).get, range(count))))
        return tuple(changed[n] for n in places)

    passed = BackwardHook.apply(with_gaps, *(values[n] for n in places))
    return tuple(map(dict(zip(places, passed, strict=True)).get, range(count), values))
