"""Ways to see a gradient that passes a tensor: keep it, or hand it to a function."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor.core.backward import node_of
from edutensor.core.errors import describe, fits
from edutensor.core.events import intercept

if TYPE_CHECKING:
    from edutensor.ops import Tensor

    Hook = Callable[[Tensor], Tensor | None]


def retain_grad(x: Tensor) -> None:
    """Keep this tensor's gradient in `.grad`, although it is not a leaf."""
    node_of(x, "retain_grad()").owner = weakref.ref(x)


def register_hook(x: Tensor, hook: Hook) -> HookHandle:
    """Call `hook` with this tensor's gradient. What it returns, if anything, replaces that."""
    node: Any = node_of(x, "register_hook()")
    if not isinstance(node.hooks, Hooks):
        node.hooks = Hooks()
    return HookHandle(node.hooks.functions, hook)


class Hooks:
    """The hooks of a node. One that runs may add or remove others."""

    def __init__(self) -> None:
        self.functions: dict[object, Hook] = {}

    def __len__(self) -> int:
        return len(self.functions)

    def __iter__(self) -> Iterator[Hook]:
        return iter([partial(_call, hook) for hook in self.functions.values()])


def _call(hook: Hook, grad: Tensor) -> Tensor:
    result = intercept("hook", partial(hook, grad), hook, (grad,))
    if result is not None and not fits(grad._array, result):
        raise RuntimeError(
            f"A hook turned a gradient that is {describe(grad)} into {describe(result)}. "
            "Return a tensor like the one that came in, or None."
        )
    return grad if result is None else result


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[object, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)
