"""`compile`: `capture`, except that whatever it would refuse or warn about just runs as written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edutensor.capturing.captured import Captured
from edutensor.core.events import state
from edutensor.nn import Module


class OptimizedModule(Module):
    """A compiled model. As in PyTorch, the keys of its state start with `_orig_mod.`."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self._orig_mod, self.training = model, model.training
        vars(self)["_captured"] = Captured(model, is_strict=False)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # A replay builds no graph, so it is of no use to a forward pass in training.
        return (self._orig_mod if state.grad_enabled else self._captured)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if "_captured" not in vars(self) or name == "_orig_mod" or name.startswith("__"):
            return super().__getattr__(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_captured" in vars(self) and name != "_orig_mod":
            setattr(self._orig_mod, name, value)
        if "_captured" not in vars(self) or name in ("_orig_mod", "training"):
            super().__setattr__(name, value)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Replay a function or a model where `capture` can, and elsewhere call it as it is.

    The other arguments are hints for PyTorch's compiler.
    """
    if not isinstance(backend, str):
        raise NotImplementedError("compile has no graph to give to a backend. Leave backend= out.")
    if model is None:
        return lambda function: compile(function, disable=disable)
    if not callable(model):
        raise TypeError(f"compile takes a function or a module, not a {type(model).__name__}.")
    if disable:
        return model
    return OptimizedModule(model) if isinstance(model, Module) else Captured(model, is_strict=False)
