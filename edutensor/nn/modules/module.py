"""A module is a function with state, and a model is a tree of modules.

Assigning to an attribute registers the value as a parameter, a buffer or a sub-module. Everything
else here is a walk over that tree: to list its tensors, move them, save them or switch its mode.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from edutensor import absent
from edutensor.arrays import dtypes
from edutensor.arrays.dtypes import DTypeLike
from edutensor.autograd.variable import HookHandle
from edutensor.events.observer import listener
from edutensor.nn import hooks, mistakes, moving, states
from edutensor.nn.parameter import Parameter
from edutensor.ops.conversion import parse
from edutensor.registry import DeviceLike, host
from edutensor.tensors.core import Tensor

WithKeywords, IncompatibleKeys = hooks.WithKeywords, states.IncompatibleKeys
WithKeywords.__module__ = IncompatibleKeys.__module__ = __name__  # a public path, for pickles
_TABLES = ("_parameters", "_buffers", "_modules")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """The base of every layer and model. Make the parts in `__init__`, and write `forward`."""

    training: bool
    """Whether dropout drops and batch norm learns its statistics. See `train` and `eval`."""
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _unsaved: set[str]  # the buffers that `state_dict` leaves out
    _forward_hooks: dict[object, Callable[..., Any]]
    _has_hooks = False  # whether `hooks` has ever added a table of its own
    _shown: tuple[str, ...] = ()  # the attributes that `extra_repr` lists
    _optional_state: tuple[str, ...] = ()  # the buffers that a loaded state may lack

    @mistakes.takes_settings
    def __init__(self) -> None:
        vars(self).update({name: {} for name in (*_TABLES, "_forward_hooks")})
        vars(self).update(training=True, _unsaved=set())

    # Running

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """Compute the result. Call the module itself rather than this, so that hooks run."""
            raise mistakes.no_forward(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._has_hooks:
            return hooks.call(self, args, kwargs)
        return self._call_forward(args, kwargs)

    def _call_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if observer := listener.observer:
                return observer.module(partial(self.forward, *args, **kwargs), self)
            return self.forward(*args, **kwargs)
        except Exception as error:
            mistakes.name_the_layer(error, self)
            raise

    def register_forward_hook(
        self, hook: hooks.Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, inputs, output)` after each call. It may return another output."""
        return hooks.register(self, "_forward_hooks", hook, prepend, with_kwargs)

    def register_forward_pre_hook(
        self, hook: hooks.Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, inputs)` before each call. It may return other inputs."""
        return hooks.register(self, "_forward_pre_hooks", hook, prepend, with_kwargs)

    def register_full_backward_hook(self, hook: hooks.Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(module, grad_inputs, grad_outputs)` in backward. It may replace the first."""
        return hooks.register(self, "_backward_hooks", hook, prepend)

    def register_full_backward_pre_hook(
        self, hook: hooks.Hook, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, grad_outputs)` when backward gets here. It may replace them."""
        return hooks.register(self, "_backward_pre_hooks", hook, prepend)

    def register_backward_hook(self, hook: hooks.Hook) -> HookHandle:
        """The older name of `register_full_backward_hook`."""
        return self.register_full_backward_hook(hook)

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it into training mode, or with False take them out."""
        if not isinstance(mode, bool):
            raise ValueError(
                f"train() takes True or False, not {type(mode).__name__}. It only sets the mode: "
                "to fit a model, write a loop with an optimizer."
            )
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`. This does not stop the graph from growing; `no_grad` does."""
        return self.train(False)

    # Registering attributes

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Parameter):
            self._register("_parameters", name, value)
        elif isinstance(value, Module):
            self._register("_modules", name, value)
        elif table := next((t for t in _TABLES if name in own.get(t, ())), None):
            self._register(table, name, value)
        else:
            if isinstance(value, Tensor):
                mistakes.warn_if_parameter_lost(self, name, value)
            object.__setattr__(self, name, value)

    def _register(self, table: str, name: str, value: Any) -> None:
        kind = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}[table]
        mistakes.check_member(self, name, value, kind)
        for other in (vars(self), *(vars(self)[t] for t in _TABLES if t != table)):
            other.pop(name, None)
        vars(self)[table][name] = value

    def _add(self, table: str, name: str, value: Any) -> None:
        others = [vars(self), *(vars(self).get(t, ()) for t in _TABLES if t != table)]
        if hasattr(type(self), name) or any(name in other for other in others):
            raise KeyError(f"{type(self).__name__} already has a {name!r}. Choose another name.")
        self._register(table, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under a name. None keeps the name for one that is switched off."""
        self._add("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and is saved with it, but is not trained."""
        self._add("_buffers", name, tensor)
        (self._unsaved.discard if persistent else self._unsaved.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a sub-module under a name."""
        self._add("_modules", name, module)

    def __getattr__(self, name: str) -> Any:
        for table in _TABLES:
            if name in (members := vars(self).get(table, ())):
                return members[name]
        if "_modules" not in vars(self):
            raise mistakes.not_initialised(self)
        if isinstance(descriptor := getattr(type(self), name, None), property):
            return descriptor.__get__(self)  # it failed; let it say why, rather than hide that
        raise absent.missing(type(self).__name__, name, dir(self))

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = [name for t in _TABLES for name in vars(self).get(t, ())]
        return sorted({*object.__dir__(self), *filter(str.isidentifier, members)})

    # Walking the tree

    def _tree(self, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every module below this one, once for each path that leads to it."""
        yield path, self
        above += (id(self),)  # a layer may refer back to its owner
        for name, child in vars(self).get("_modules", {}).items():  # it may be half made
            if child is not None and id(child) not in above:
                yield from child._tree(_joined(path, name), above)

    def _members(self, table: str, prefix: str, recurse: bool) -> list[tuple[str, Any]]:
        modules = (
            self.named_modules(prefix=prefix, remove_duplicate=False)
            if recurse
            else [(prefix, self)]
        )
        return [
            (_joined(path, name), member)
            for path, module in modules
            for name, member in vars(module)[table].items()
            if member is not None
        ]

    @staticmethod
    def _once(named: list[tuple[str, Any]], wanted: bool) -> Iterator[tuple[str, Any]]:
        """A shared member under its first name only."""
        firsts: dict[int, tuple[str, Any]] = {}
        for pair in named:
            firsts.setdefault(id(pair[1]), pair)
        return iter(firsts.values() if wanted else named)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each with its path."""
        named = list(self._tree(prefix))
        mistakes.check_nothing_hidden([module for _, module in named], Module)
        return self._once(named, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each with its name."""
        return self._once(self._members("_modules", "", False), True)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, each with its path. A tied one comes once."""
        return self._once(self._members("_parameters", prefix, recurse), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, each with its path."""
        return self._once(self._members("_buffers", prefix, recurse), remove_duplicate)

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as "blocks.0.attention"."""
        if (found := dict(self._tree()).get(target)) is None:
            raise AttributeError(f"{type(self).__name__} has no module at the path {target!r}.")
        return found

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters: what an optimizer is given."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call a function on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` on every parameter. False freezes the module."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients of the parameters, to which the next backward would add."""
        clear_gradients(self.parameters(), set_to_none)

    # Moving and saving

    def to(
        self,
        device: DeviceLike | DTypeLike | Tensor | None = None,
        dtype: DTypeLike | None = None,
        *,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Convert parameters, gradients, buffers and optimizer state in place: all, or none.

        Parameters stay the same objects. A dtype must be a float's, and is given only to floats.
        """
        moving.move(self, parse(device, dtype, blocking, non_blocking))
        return self

    def cpu(self) -> Self:
        """`to("cpu")`."""
        return self.to(host())

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """`to("cuda")`."""
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to(dtypes.float16)

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to(dtypes.float64)

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and buffers by path. They share the module's memory: this is no copy."""
        mistakes.check_no_extra_state(self)
        return {
            prefix + _joined(path, name): tensor if keep_vars else tensor.detach()
            for path, module in self.named_modules(remove_duplicate=False)
            for name, tensor in (module._parameters | module._buffers).items()
            if tensor is not None and not (name in module._unsaved and name in module._buffers)
        }

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> states.IncompatibleKeys:
        """Copy values into the parameters and buffers. If any does not fit, nothing changes."""
        return states.load(self, state_dict, strict)

    def _prepare_to_load(self, state: Mapping[str, Any], prefix: str) -> None:
        """A lazy layer takes its size from the state."""

    # Text

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not self._modules and len(lines) < 2:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    tensors = list(tensors)
    if observer := listener.observer:
        observer.access("zero_grad", tensors)
    for x in tensors:
        if set_to_none or x.grad is None:
            x.grad = None
        else:
            x.grad = (x.grad.detach() if x.grad.requires_grad else x.grad).zero_()
