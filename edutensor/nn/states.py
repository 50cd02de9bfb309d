"""Saving and loading a model's state, by PyTorch's protocol: each module handles its own keys.

A load checks every key, brings every value to its device, and only then writes. So a state that
does not fit, or a device that is full, leaves the model as it was. A program's own loading code may
read what has just been loaded; then each write is made at once, and undone after a failure.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from edutensor.autograd.modes import no_grad
from edutensor.core.array import may_overlap
from edutensor.core.errors import describe
from edutensor.nn.hooks import hooks_of
from edutensor.nn.mistakes import is_overridden
from edutensor.nn.moving import all_or_nothing
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.errors import warn
from edutensor.ops.sharing import is_readonly

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
ASSIGN = "assign_to_params_buffers"  # PyTorch's key for `assign=True` in a module's metadata
_above: ContextVar[tuple[int, ...]] = ContextVar("above", default=())
_Write: TypeAlias = "tuple[Module, str, Tensor]"  # a value for a module's parameter or buffer


class IncompatibleKeys(NamedTuple):
    """The keys that the state lacked, and those that the module lacked."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"<Missing keys: {self.missing_keys}; unexpected keys: {self.unexpected_keys}>"


class _Problems(list[str]):
    """The `error_msgs` of a load whose writes wait until every key has been checked."""

    def __init__(self) -> None:
        self.writes: list[_Write] = []


def _saved_tensors(module: Module) -> dict[str, Tensor]:
    buffers = {name: x for name, x in module._buffers.items() if name not in module._unsaved}
    return {name: x for name, x in (module._parameters | buffers).items() if x is not None}


def _each_child(module: Module, prefix: str, visit: Callable[[Module, str], object]) -> None:
    """Visit each child with its prefix. A layer may refer back to its owner, which is left out."""
    above = (*_above.get(), id(module))
    token = _above.set(above)
    try:
        for name, child in list(module._modules.items()):
            if child is not None and id(child) not in above:
                visit(child, f"{prefix}{name}.")
    finally:
        _above.reset(token)


def save_own(module: Module, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    for name, x in _saved_tensors(module).items():
        state[prefix + name] = x if keep_vars else x.detach()
    if is_overridden(module, "get_extra_state"):
        state[prefix + EXTRA_STATE] = module.get_extra_state()


def save(module: Module, state: Any, prefix: str, keep_vars: bool) -> dict[str, Any]:
    if state is None:
        module.named_modules()  # this refuses a model that hides layers in plain lists
        state = OrderedDict()
        state._metadata = OrderedDict()
    metadata = {"version": module._version}
    getattr(state, "_metadata", {})[prefix[:-1]] = metadata
    for hook in hooks_of(module, "_state_dict_pre_hooks"):
        hook(module, prefix, keep_vars)
    module._save_to_state_dict(state, prefix, keep_vars)
    shared = {"destination": state, "keep_vars": keep_vars}
    _each_child(module, prefix, lambda x, path: x.state_dict(prefix=path, **shared))
    for hook in hooks_of(module, "_state_dict_hooks"):
        if (changed := hook(module, state, prefix, metadata)) is not None:
            state = changed
    return cast("dict[str, Any]", state)


def load_own(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    keys: IncompatibleKeys,
    problems: list[str],
    assign: bool,
) -> None:
    own, writes = _saved_tensors(module), list[_Write]()
    for name, x in own.items():
        if (key := prefix + name) not in state:
            keys.missing_keys.append(key)
        elif problem := _mismatch(key, x, state[key], assign):
            problems.append(problem)
        else:
            writes.append((module, name, state[key]))
    if isinstance(problems, _Problems):
        problems.writes += writes
    else:
        (_assign if assign else _write)(writes)
    known = set(own)
    if is_overridden(module, "set_extra_state"):
        known.add(EXTRA_STATE)
        if prefix + EXTRA_STATE in state:
            module.set_extra_state(state[prefix + EXTRA_STATE])
        else:
            keys.missing_keys.append(prefix + EXTRA_STATE)
    for key in _below(state, prefix):
        name, dot, _ = str(key).removeprefix(prefix).partition(".")
        if (module._modules.get(name) is None) if dot else (name not in known):
            keys.unexpected_keys.append(key)


def _below(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key: value for key, value in state.items() if str(key).startswith(prefix)}


def _has_own_loading(module: Module) -> bool:
    hooks = (hooks_of(module, f"_load_state_dict_{when}_hooks") for when in ("pre", "post"))
    methods = (is_overridden(module, name) for name in ("_load_from_state_dict", "set_extra_state"))
    return any(hooks) or any(methods)


def load(model: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict of tensors, not {describe(state)}. "
            "Get one from model.state_dict(), or from a file with load(path)."
        )
    modules = list(model.modules())
    if not any(map(_has_own_loading, modules)):
        keys = _checked(model, state, strict, assign, problems := _Problems())
        (_assign if assign else _write)(problems.writes)
        return keys
    before = [(m, k, x.detach().clone()) for m in modules for k, x in _saved_tensors(m).items()]
    try:
        with all_or_nothing([t for m in modules if assign for t in (m._parameters, m._buffers)]):
            return _checked(model, state, strict, assign, [])
    except BaseException:
        now = {id(module): _saved_tensors(module) for module in modules}
        kept = [(m, k, x) for m, k, x in before if k in now[id(m)]]
        _write([(m, k, x) for m, k, x in kept if not _mismatch(k, now[id(m)][k], x)])
        raise


def _checked(
    model: Module, state: Mapping[str, Any], strict: bool, assign: bool, problems: list[str]
) -> IncompatibleKeys:
    keys = IncompatibleKeys([], [])
    saved = getattr(state, "_metadata", {})

    def metadata(path: str) -> dict[str, Any]:
        return {**saved.get(path, {}), **({ASSIGN: True} if assign else {})}

    _visit(state, metadata, keys, problems, model, "")
    if strict and keys.unexpected_keys:
        problems.insert(0, f"Unexpected keys, which the model lacks: {keys.unexpected_keys}.")
    if strict and keys.missing_keys:
        problems.insert(0, f"Missing keys, which the state lacks: {keys.missing_keys}.")
    if problems:
        raise RuntimeError(
            f"This state does not fit {type(model).__name__}, so nothing was loaded.\n  "
            + "\n  ".join(problems)
            + f"\n{_remedy(keys, state)}"
        )
    return keys


def _visit(
    state: Any, metadata: Any, keys: IncompatibleKeys, problems: Any, module: Module, prefix: str
) -> None:
    part = _below(state, prefix)  # a copy, which the module may change for those below it
    module._load_from_state_dict(part, prefix, metadata(prefix[:-1]), True, *keys, problems)
    _each_child(module, prefix, partial(_visit, part, metadata, keys, problems))
    for hook in hooks_of(module, "_load_state_dict_post_hooks"):
        hook(module, keys)


def _assign(writes: list[_Write]) -> None:
    for module, name, value in writes:
        if (old := module._parameters.get(name)) is not None:
            value = value if isinstance(value, Parameter) else Parameter(value, False)
            value.requires_grad = old.requires_grad
        setattr(module, name, value)


@no_grad()
def _write(writes: list[_Write]) -> None:
    targets = [_saved_tensors(module)[name] for module, name, _ in writes]
    if any(x.is_meta and not write[2].is_meta for x, write in zip(targets, writes, strict=True)):
        warn(
            "Copying values into a meta tensor is a no-op. Pass assign=True to load_state_dict, "
            "or call model.to_empty(device=...) first."
        )
    written, values = {x.storage() for x in targets if x.layout.name == "strided"}, []
    for target, (_, _, given) in zip(targets, writes, strict=True):
        value = given._convert(target.device, target.dtype, "load_state_dict")
        is_own = value.layout.name == "strided" and value.storage() in written
        values.append(value.clone() if is_own else value)  # an earlier write could reach it
    for target, (module, name, _), value in zip(targets, writes, values, strict=True):
        if value.layout.name == "strided":
            target.copy_(value)
        else:  # how many entries it has may differ, so it takes the old one's place
            module._buffers[name] = value


def _remedy(keys: IncompatibleKeys, state: Mapping[str, Any]) -> str:
    missing = set(keys.missing_keys)
    for key in keys.unexpected_keys if missing else ():
        if isinstance(state.get(key), Mapping) and missing <= state[key].keys():
            return f"The model's state is one entry of this checkpoint: pass state[{key!r}]."
        prefix = str(key).removesuffix(keys.missing_keys[0])
        if prefix.endswith(".") and all(prefix + name in state for name in missing):
            return (
                "It was saved from a module around this one. Take the prefix off: "
                f"{{k.removeprefix({prefix!r}): v for k, v in state.items() "
                f"if k.startswith({prefix!r})}}."
            )
    return (
        "Build the model as it was when it was saved. To load only a part, leave the other keys "
        "out and pass strict=False."
    )


def _mismatch(key: str, own: Tensor, value: object, assign: bool = False) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key!r} is {describe(value)}, not a tensor. Convert it with tensor(...)."
    if value.shape != own.shape:
        return (
            f"Size mismatch for {key!r}: the state has shape {tuple(value.shape)}, and the model "
            f"{tuple(own.shape)}."
        )
    if value.layout is not own.layout:
        return f"{key!r} is {value.layout.name} in the state, and {own.layout.name} in the model."
    if assign and own.requires_grad and not value.dtype.is_floating_point:
        return f"{key!r} requires grad in the model, so it cannot be {value.dtype.name}."
    if assign or own.layout.name != "strided":
        return None
    if is_readonly(own.storage()) or may_overlap(own.shape, own.stride()):
        return f"{key!r} is read-only or expanded in the model. Give the model a .clone() of it."
    return None
