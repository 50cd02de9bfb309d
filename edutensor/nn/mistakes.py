"""The mistakes that people make in building a model, and what a module says about each.

The worst of them raise nothing in PyTorch: the model runs, and part of it never learns.
"""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from edutensor.core.errors import describe, to_tensor
from edutensor.core.events import is_library
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.errors import warn

if TYPE_CHECKING:
    from edutensor.nn.modules.module import Module

_PLAIN = (list, tuple, set, dict)
Init = TypeVar("Init", bound=Callable[..., None])


def name_the_layer(error: Exception, caller: Module) -> None:
    """Add the layer's path to an error of ours. Each module on the way out knows more of it."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_sentence = list(map(type, error.args)) == [str] and not isinstance(error, KeyError)
    if not is_library(frame.f_code.co_filename) or not is_sentence:
        return
    message, layer, name = vars(error).setdefault(
        "_arose", (error.args[0], id(caller), type(caller).__name__)
    )
    for path, module in caller._tree():
        if id(module) == layer:
            place = f"layer {path!r} ({name}) of {type(caller).__name__}" if path else name
            error.args = (f"In {place}: {message}",)
            return


def takes_settings(init: Init) -> Init:
    """For a layer's `__init__`: refuse the data that was meant for its call, as in `ReLU(x)`."""
    names = init.__code__.co_varnames[1 : init.__code__.co_argcount]

    @functools.wraps(init)
    def checked(self: Module, *args: Any, **kwargs: Any) -> None:
        for x, name in zip(args, (*names, None), strict=False):
            if isinstance(x, Tensor) and name != "weight" and not (name and _is_setting(x)):
                inputs = ", ".join(_required(self.forward))
                raise TypeError(
                    f"{type(self).__name__}(...) makes a module from its settings, but was given "
                    f"a tensor ({describe(x)}). Make the module first, and then call it: "
                    f"{_making(type(self))}({inputs})."
                )
        init(self, *args, **kwargs)

    return cast(Init, checked)


def _is_setting(x: Tensor) -> bool:
    """One number, or a few sizes."""
    return x.ndim < 2 and (x.numel() == 1 or not x.dtype.is_floating_point)


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named if p.default is p.empty or p.name == "dim"]


def _making(kind: type) -> str:
    return f"{kind.__name__}({', '.join(_required(kind))})"


def no_forward(module: Module) -> NotImplementedError:
    fix = "Define one."
    if type(module).__name__ in ("ModuleList", "ModuleDict"):
        fix = "Call its layers one by one, or use Sequential, which runs them in a row."
    return NotImplementedError(f"{type(module).__name__} has no forward(). {fix}")


def check_parameters(name: str, given: object) -> None:
    """A model, or its method, stands where its parameters are due."""
    if callable(given) or not isinstance(given, Iterable):
        raise TypeError(
            f"{name} takes several tensors, not {describe(given)}. Pass model.parameters()."
        )


def not_initialised(module: Module) -> AttributeError:
    return AttributeError(
        f"{type(module).__name__} has nowhere to keep its parts, because Module.__init__ has not "
        "run. Make super().__init__() the first line of its __init__."
    )


def check_member(module: Module, name: str, value: object, kind: type) -> None:
    if "_modules" not in vars(module):
        raise not_initialised(module)
    if not isinstance(name, str):
        raise TypeError(f"A member's name is a string, not {name!r}.")
    if not name or "." in name:
        raise KeyError(f"{name!r} cannot be a name: dots join names into paths. Use underscores.")
    if kind is Parameter and hasattr(type(module), name):
        raise KeyError(
            f"The class {type(module).__name__} has an attribute {name!r}, which would hide this "
            "parameter. Remove that, or choose another name."
        )
    if value is None or isinstance(value, kind):
        return
    raise TypeError(
        f"{name!r} of {type(module).__name__} must be a {kind.__name__} or None, not "
        f"{describe(value)}. {_to_member(module, value, kind)}".strip()
    )


def _to_member(module: Module, value: object, kind: type) -> str:
    if kind is Tensor:
        return to_tensor(value)
    if kind is Parameter and isinstance(value, Tensor):
        return "Wrap it in Parameter(...), or write into the old one with copy_ under no_grad."
    if kind is Parameter:
        return "Make one of the values with Parameter(tensor(...))."
    if isinstance(value, type) and issubclass(value, kind):
        return f"Call the class to make one: {_making(value)}."
    if callable(value):
        return "Use the layer for that function, such as nn.ReLU() for relu, or write a Module."
    if isinstance(value, dict):
        return "Make one module of it, with Sequential(layers) or ModuleDict(layers)."
    if isinstance(value, list | tuple | set | Iterator):
        if type(module).__name__ == "Sequential":
            return "Unpack it, as in Sequential(*layers)."
        return "Make one module of it, with Sequential(*layers) or ModuleList(layers)."
    return ""


def warn_if_parameter_lost(module: Module, name: str, value: Tensor) -> None:
    """`Parameter(x).to(device)` and `Parameter(x) * 0.1` are results of ops, and not parameters."""
    node, ops = value._node if value.layout.name == "strided" else None, list[str]()
    while node and node.op and len(ops) < 4:
        ops.append(node.op.name)
        inputs = list(filter(None, node.inputs.values()))
        node = inputs[0] if len(inputs) == 1 else None
    if not ops or not node or node.op or not node.owner:
        return
    leaf = node.owner()
    is_stray = isinstance(leaf, Parameter) and all(leaf is not p for p in module.parameters())
    if leaf is None or (is_stray and set(ops) == {"to"}):
        warn(
            f"{type(module).__name__}.{name} is the result of `{ops[0]}`, and not a Parameter: "
            "it will not be trained, moved or saved. Wrap last, as in Parameter(x.to(device)), or "
            "move the whole module with module.to(device)."
        )


def refuse_overrides(owner: object, names: str) -> None:
    """PyTorch would use these methods or settings now, for steps that our code does not have."""
    for name in names.split():
        if vars(owner).get(name) or getattr(type(owner), name, None):
            raise NotImplementedError(
                f"{type(owner).__name__} defines {name}, which PyTorch uses at this point and "
                "edutensor does not, so the result could differ. Remove it, and do its work in "
                "the public method, such as forward, step or __iter__."
            )


def is_overridden(owner: object, name: str) -> bool:
    """Whether a program has put a method of its own in place of ours, or wrapped ours in one."""
    method = getattr(owner, name)
    is_ours = getattr(method, "__module__", "").startswith("edutensor.")
    return not is_ours or hasattr(method, "__wrapped__")


def _held(container: Any, kinds: tuple[type, ...], depth: int = 2) -> Iterator[Any]:
    items = container.values() if isinstance(container, dict) else container
    if depth and any(issubclass(kind, kinds + _PLAIN) for kind in set(map(type, items))):
        for item in items:
            if isinstance(item, kinds):
                yield item
            elif isinstance(item, _PLAIN):
                yield from _held(item, kinds, depth - 1)


def _is_helper(name: str, item: Any) -> bool:
    """A module with no state, under a private name, is kept out of the tree on purpose."""
    is_empty = not isinstance(item, Parameter) and not (
        item._parameters or item._buffers or item._modules
    )
    return is_empty and name.startswith("_")


def check_nothing_hidden(tree: list[Module], kind: type) -> None:
    """Refuse a layer or parameter that only a plain list holds, and that no walk would reach."""
    known = {id(x) for module in tree for x in (module, *module._parameters.values())}
    for module in tree:
        for name, value in vars(module).items():
            if not isinstance(value, _PLAIN) or not value:
                continue
            if name in ("_modules", "_parameters", "_buffers"):
                continue
            for item in _held(value, (kind, Parameter)):
                if id(item) not in known and not _is_helper(name, item):
                    family = "Parameter" if isinstance(item, Parameter) else "Module"
                    container = family + ("Dict" if isinstance(value, dict) else "List")
                    raise TypeError(
                        f"{type(module).__name__}.{name} is a plain {type(value).__name__} that "
                        f"hides a {type(item).__name__}: it would never be trained, moved or "
                        f"saved. Use nn.{container}(...) in its place."
                    )
