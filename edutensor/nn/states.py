"""`load_state_dict`: check every key, bring every value to its device, and only then write.

So a state that does not fit, or a device that is full, leaves the model as it was.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from edutensor.arrays.sharing import is_readonly
from edutensor.arrays.strides import may_overlap
from edutensor.autograd.errors import describe
from edutensor.autograd.modes import no_grad
from edutensor.tensors.core import Tensor

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module


class IncompatibleKeys(NamedTuple):
    """The keys that the state lacked, and those that the module lacked."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"<Missing keys: {self.missing_keys}; unexpected keys: {self.unexpected_keys}>"


@no_grad()
def load(module: Module, state: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict of tensors, not {describe(state)}. "
            "Get one from model.state_dict(), or from a file with load(path)."
        )
    for path, layer in module._tree():
        layer._prepare_to_load(state, f"{path}." if path else "")
    own = module.state_dict(keep_vars=True)
    optional = {
        f"{path}.{name}" if path else name
        for path, layer in module._tree()
        for name in layer._optional_state
    }
    missing = [key for key in own if key not in state and key not in optional]
    keys = IncompatibleKeys(missing, [key for key in state if key not in own])
    shared = [key for key in own if key in state]
    problems = [problem for key in shared if (problem := _mismatch(key, own[key], state[key]))]
    if strict and keys.unexpected_keys:
        problems.insert(0, f"Unexpected keys, which the model lacks: {keys.unexpected_keys}.")
    if strict and keys.missing_keys:
        problems.insert(0, f"Missing keys, which the state lacks: {keys.missing_keys}.")
    if problems:
        raise RuntimeError(
            f"This state does not fit {type(module).__name__}, so nothing was loaded.\n  "
            + "\n  ".join(problems)
            + f"\n{_remedy(keys, state)}"
        )
    written = {tensor.storage() for tensor in own.values() if tensor.layout.name == "strided"}
    values = {}
    for key in shared:
        value = state[key]._convert(own[key].device, own[key].dtype, "load_state_dict")
        is_own = value.layout.name == "strided" and value.storage() in written
        values[key] = value.clone() if is_own else value  # an earlier write could reach it
    for key, value in values.items():
        if value.layout.name == "strided":
            own[key].copy_(value)
        else:  # how many entries it has may differ, so it takes the old one's place
            path, _, name = key.rpartition(".")
            dict(module._tree())[path]._buffers[name] = value
    return keys


def _remedy(keys: IncompatibleKeys, state: Mapping[str, Any]) -> str:
    missing = set(keys.missing_keys)
    for key in keys.unexpected_keys if missing else ():
        if isinstance(state[key], Mapping) and missing <= state[key].keys():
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


def _mismatch(key: str, own: Tensor, value: object) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key!r} is {describe(value)}, not a tensor. Convert it with tensor(...)."
    if value.shape != own.shape:
        return (
            f"Size mismatch for {key!r}: the state has shape {tuple(value.shape)}, and the model "
            f"{tuple(own.shape)}."
        )
    if value.layout is not own.layout:
        return f"{key!r} is {value.layout.name} in the state, and {own.layout.name} in the model."
    if own.layout.name != "strided":
        return None
    if is_readonly(own.storage()) or may_overlap(own.shape, own.stride()):
        return f"{key!r} is read-only or expanded in the model. Give the model a .clone() of it."
    return None
