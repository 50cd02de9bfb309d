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
from edutensor.autograd.hooks import HookHandle
from edutensor.core import dtypes
from edutensor.core.dtypes import DTypeLike
from edutensor.core.events import intercept, notify, state
from edutensor.nn import hooks, mistakes, moving, states
from edutensor.nn.parameter import Buffer, Parameter
from edutensor.ops import Tensor
from edutensor.ops.conversion import parse
from edutensor.ops.memory_formats import MemoryFormat, in_format, order_of
from edutensor.registry import DeviceLike, host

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
    _version = 1  # of the keys in its state, which `_load_from_state_dict` is told
    _takes_settings = True  # whether a tensor that is given to one of our layers is a mistake

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        is_ours = cls.__module__.startswith("edutensor.nn.modules.")
        if is_ours and cls._takes_settings and "__init__" in vars(cls):
            cls.__init__ = mistakes.takes_settings(cls.__init__)  # type: ignore[method-assign]

    @mistakes.takes_settings
    def __init__(self) -> None:
        vars(self).update({name: {} for name in (*_TABLES, "_forward_hooks")})
        vars(self).update(training=True, _unsaved=set())
        if getattr(type(self), "call_super_init", False):  # a mixin comes after Module
            super().__init__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_unsaved" not in state:  # PyTorch pickled this module
            self._unsaved = set(state.get("_non_persistent_buffers_set", ()))
            self._has_hooks = any(state[name] for name in state if name.endswith("_hooks"))
        vars(self).update(state)

    # Running

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """Compute the result. Call the module itself rather than this, so that hooks run."""
            raise mistakes.no_forward(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_impl(*args, **kwargs)

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._has_hooks:
            return hooks.call(self, args, kwargs)
        return self._call_forward(args, kwargs)

    def _call_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if state.handlers:
                return intercept("module", partial(self.forward, *args, **kwargs), self)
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
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            _make_room(self, "_parameters", name, value)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            _make_room(self, "_modules", name, value)
            self._modules[name] = value
        elif isinstance(value, Tensor) and isinstance(value, Buffer):
            _make_room(self, "_buffers", name, value)
            self.register_buffer(name, value, value.persistent)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, *[False] if name in self._unsaved else [])
        else:
            if isinstance(value, Tensor):
                mistakes.warn_if_parameter_lost(self, name, value)
            object.__setattr__(self, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under a name. None keeps the name for one that is switched off."""
        _add(self, "_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and is saved with it, but is not trained."""
        _add(self, "_buffers", name, tensor)
        (self._unsaved.discard if persistent else self._unsaved.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a sub-module under a name."""
        _add(self, "_modules", name, module)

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

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """A member that is shared comes under its first name only, unless duplicates are wanted."""
        modules: Iterable[tuple[str, Module]] = [(prefix, self)]
        if recurse:
            modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        named: dict[int, tuple[str, Any]] = {}
        for path, module in modules:
            for name, member in get_members_fn(module):
                if member is not None:
                    key = id(member) if remove_duplicate else len(named)
                    named.setdefault(key, (_joined(path, name), member))
        return iter(named.values())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each with its path. Those in `memo` are left out."""
        seen = set() if memo is None else memo
        if self in seen:
            return iter(())
        seen.add(self)
        named = [(prefix, self)]
        for name, child in self._modules.items():
            if child is not None:
                named += child.named_modules(seen, _joined(prefix, name), remove_duplicate)
        if not remove_duplicate:
            seen.remove(self)
        if memo is None:
            mistakes.check_nothing_hidden([module for _, module in named], Module)
        return iter(named)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each with its name."""
        return Module._named_members(self, lambda module: module._modules.items(), recurse=False)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, each with its path. A tied one comes once."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, each with its path."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as "blocks.0.attention"."""
        found: Any = self
        for name in target.split(".") if target else ():
            if not isinstance(found := getattr(found, name, None), Module):
                raise AttributeError(f"{type(self).__name__} has no module at the path {target!r}.")
        return found  # type: ignore[no-any-return]

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a path such as "blocks.0.weight"."""
        return _member_at(self, "_parameters", target)  # type: ignore[no-any-return]

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a path such as "norm.running_mean"."""
        return _member_at(self, "_buffers", target)  # type: ignore[no-any-return]

    @property
    def _non_persistent_buffers_set(self) -> set[str]:  # PyTorch's name, which libraries read
        return self._unsaved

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
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Convert parameters, gradients, buffers and optimizer state in place: all, or none.

        Parameters stay the same objects. A dtype must be a float's, and is given only to floats.
        """
        order = order_of(memory_format)
        moving.move(self, parse(device, dtype, blocking, non_blocking))
        if order is not None:  # only the weights of convolutions have a format
            ranks = (len(order),) if order else (4, 5)
            self._apply(lambda x: in_format(x, memory_format) if x.ndim in ranks else x)
        return self

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Give each tensor new memory on a device, and copy no values. Initialize or load next."""
        moving.make_empty(self, device, recurse)
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Put `fn(x)` in place of each tensor. Override it to convert tensors of your own too."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        moving.apply_to_own(self, fn)
        return self

    def cpu(self) -> Self:
        """`to("cpu")`."""
        return Module.to(self, host())

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """`to("cuda")`."""
        return Module.to(self, "cuda" if device is None else device)

    def half(self) -> Self:
        """`to(float16)`."""
        return Module.to(self, dtypes.float16)

    def bfloat16(self) -> Self:
        """`to(bfloat16)`."""
        return Module.to(self, dtypes.bfloat16)

    def float(self) -> Self:
        """`to(float32)`."""
        return Module.to(self, dtypes.float32)

    def double(self) -> Self:
        """`to(float64)`."""
        return Module.to(self, dtypes.float64)

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and buffers by path. They share the module's memory: this is no copy."""
        return states.save(self, destination, prefix, keep_vars)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        states.save_own(self, destination, prefix, keep_vars)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> states.IncompatibleKeys:
        """Copy values into the parameters and buffers. If any does not fit, nothing changes.

        With `assign`, the state's tensors take their places, and keep their own device and dtype.
        The parameters are then new objects, so make the optimizer afterwards.
        """
        return states.load(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = IncompatibleKeys(missing_keys, unexpected_keys)
        for hook in hooks.hooks_of(self, "_load_state_dict_pre_hooks"):
            hook(self, state_dict, prefix, local_metadata, strict, *keys, error_msgs)
        keys = keys if strict else IncompatibleKeys([], [])
        assign = local_metadata.get(states.ASSIGN, False)
        states.load_own(self, state_dict, prefix, keys, error_msgs, assign)

    def get_extra_state(self) -> Any:
        """Define this to add any value to `state_dict`, under the key "_extra_state"."""
        raise RuntimeError(f"{type(self).__name__} has no get_extra_state(). Define one.")

    def set_extra_state(self, state: Any) -> None:
        """Define this to take what `get_extra_state` gave, when a state is loaded."""
        raise RuntimeError(f"{type(self).__name__} has no set_extra_state(). Define one.")

    def register_state_dict_pre_hook(self, hook: hooks.Hook) -> HookHandle:
        """Call `hook(module, prefix, keep_vars)` before this module's state is collected."""
        return hooks.register(self, "_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: hooks.Hook) -> HookHandle:
        """Call `hook(module, state, prefix, metadata)` afterwards. It may change the state."""
        return hooks.register(self, "_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: hooks.Hook) -> HookHandle:
        """Call a hook before loading, with the module and `_load_from_state_dict`'s arguments."""
        return hooks.register(self, "_load_state_dict_pre_hooks", hook)

    def _register_load_state_dict_pre_hook(
        self, hook: hooks.Hook, with_module: bool = False
    ) -> HookHandle:
        hook = hook if with_module else partial(_without_module, hook)
        return self.register_load_state_dict_pre_hook(hook)

    def register_load_state_dict_post_hook(self, hook: hooks.Hook) -> HookHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may change the two lists."""
        return hooks.register(self, "_load_state_dict_post_hooks", hook)

    # Text

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not self._modules and len(lines) < 2:
            return f"{self._get_name()}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{self._get_name()}(\n{body}\n)"


def _member_at(module: Module, table: str, target: str) -> Any:
    path, _, name = target.rpartition(".")
    if (found := vars(module.get_submodule(path))[table].get(name)) is None:
        raise AttributeError(
            f"{type(module).__name__} has no {table[1:-1]} at the path {target!r}."
        )
    return found


def _make_room(module: Module, table: str, name: str, value: object) -> None:
    """Check a new member, and take its name from a member or attribute of another kind."""
    kind = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}[table]
    mistakes.check_member(module, name, value, kind)
    for other in (vars(module), *(vars(module)[t] for t in _TABLES if t != table)):
        other.pop(name, None)


def _add(module: Module, table: str, name: str, value: object) -> None:
    others = [vars(module), *(vars(module).get(t, ()) for t in _TABLES if t != table)]
    if hasattr(type(module), name) or any(name in other for other in others):
        raise KeyError(f"{type(module).__name__} already has a {name!r}. Choose another name.")
    _make_room(module, table, name, value)
    vars(module)[table][name] = value


def _without_module(hook: hooks.Hook, module: Module, *args: Any) -> Any:
    return hook(*args)


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    tensors = list(tensors)
    notify("access", "zero_grad", tensors)
    for x in tensors:
        if set_to_none or x.grad is None:
            x.grad = None
        else:
            x.grad = (x.grad.detach() if x.grad.requires_grad else x.grad).zero_()


absent.explain_missing_names(globals())
