"""An optimizer turns gradients into changes of the parameters.

This is the bookkeeping that all share: groups of parameters with their settings, and for each
parameter the state that is kept between steps. The rules themselves are in the other files.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from edutensor import optimizer_state
from edutensor.autograd.handlers import capturing
from edutensor.autograd.modes import enable_grad, no_grad
from edutensor.core import events
from edutensor.core.array import Array
from edutensor.core.dtypes import working
from edutensor.core.errors import describe
from edutensor.core.events import is_library
from edutensor.nn.mistakes import check_parameters, is_overridden, refuse_overrides
from edutensor.nn.modules.module import clear_gradients
from edutensor.ops import Tensor
from edutensor.ops.elementwise import widened
from edutensor.ops.factories import tensor
from edutensor.ops.factors import Factor
from edutensor.ops.host_steps import on_host

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]


_WAYS_TO_THE_SETTINGS = ("param_groups", "state_dict", "get_last_lr", "last_epoch")
_PASS = "Pass model.parameters(), or a list of your own tensors."


class Optimizer:
    """The base of all optimizers. One of your own calls `__init__`, and defines `step`."""

    _per_element: tuple[str, ...] = ()  # the state that has its parameter's shape
    _not_negative: tuple[str, ...] = ()  # the settings that are numbers from 0 up

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                f"An optimizer takes several tensors, not one ({describe(params)}). "
                "Put it in a list: [tensor]."
            )
        if isinstance(params, dict) and params:
            fix = "Put a group in a list: [{'params': ...}]." if "params" in params else _PASS
            raise TypeError(f"An optimizer takes a list of tensors or of groups, not a dict. {fix}")
        check_parameters("An optimizer", params)
        if not (given := list[Any](params)):
            raise ValueError(
                "The optimizer got an empty parameter list. Either the model has no Parameter, or "
                "this iterator was used up before. Pass a fresh model.parameters()."
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        one_group = {"params": params if isinstance(params, set) else given}
        for group in given if isinstance(given[0], dict) else [one_group]:
            self.add_param_group(group)
        optimizer_state.register(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        optimizer_state.register(self)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add `{"params": ...}`, with any settings in which these parameters differ."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError("A parameter group is a dict such as {'params': [...], 'lr': 0.1}.")
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("A set's order changes from run to run. Give the parameters as a list.")
        if not isinstance(params, Tensor):
            check_parameters("A parameter group", params)
        # The caller's own dict becomes the group, so it must not keep a used-up iterator.
        params = param_group["params"] = [params] if isinstance(params, Tensor) else list(params)
        names = {}
        if params and all(isinstance(pair, tuple) and len(pair) == 2 for pair in params):
            names, params = {"param_names": [name for name, _ in params]}, [p for _, p in params]
        seen = {p for group in self.param_groups for p in group["params"]}
        for number, parameter in enumerate(params):
            _check_parameter(number, parameter, seen)
            seen.add(parameter)
        group = self.defaults | param_group | {"params": params} | names
        self._check(group)
        param_group.update(group)
        self.param_groups.append(param_group)

    def _check(self, group: dict[str, Any]) -> None:
        """Refuse settings that make no sense, and those that ask our optimizers for too much."""
        for name in self._not_negative:
            if isinstance(value := group[name], str):  # as YAML reads 1e-3
                raise TypeError(f"{name} is a number, not the text {value!r}. Use float(...).")
            if not value >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value}.")
        for name in ("capturable", "differentiable") if self._not_negative else ():
            if group.get(name):
                raise TypeError(f"{name}=True is not supported. Leave it out.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, to which the next backward would add."""
        clear_gradients((x for group in self.param_groups for x in group["params"]), set_to_none)

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` is called first, for the loss."""
        refuse_overrides(self, "_init_group")
        with enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                if (grad := parameter.grad) is not None:
                    state = self.state[parameter]
                    grad = -grad if group.get("maximize") else grad
                    self._update(parameter, grad, state, group)
                    if not state:
                        del self.state[parameter]
                    if events.state.handlers:
                        for _, x in optimizer_state.named_tensors(state):
                            events.notify("role", x, "optimizer state")
        return loss

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no step(). Define one.")

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> Sequence[float]:
        """Count a step, and work out the numbers in `_update` that a schedule or the count sets."""
        raise NotImplementedError

    def _next_factors(
        self, parameter: Tensor, state: Any, group: dict[str, Any]
    ) -> Sequence[Factor]:
        """`_factors`. In a captured step they are tensors, which each replay fills afresh."""
        if not capturing():
            return self._factors(state, group)
        number = next(n for n, each in enumerate(self.param_groups) if each is group)
        count = len(self._factors(dict(state), group))
        out = Array.empty((count,), working(parameter.dtype), parameter.device)
        on_host(
            lambda: self._factors(self.state.get(parameter, {}), self.param_groups[number]),
            "factors",
            out=out,
        )
        return Tensor(out).unbind(0)

    def _watched_by_capture(self, signature: Any) -> None:
        """All but the numbers that a replay works out afresh, unless other code may read them."""
        methods = type(self).step, type(self)._update
        is_ours = all(is_library(method.__code__.co_filename) for method in methods)
        if not is_ours or not signature.names.isdisjoint(_WAYS_TO_THE_SETTINGS):
            signature.visit("optimizer", vars(self))
            return
        for group in self.param_groups:
            for name, value in group.items():
                if name not in ("lr", "betas"):
                    signature.visit(name, bool(value) if name == "momentum" else value)
            for parameter in group["params"]:
                state = self.state.get(parameter, {})
                signature.visit("the optimizer's state", len(state))
                for name, value in state.items():
                    if name != "step":
                        signature.visit(name, value)

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with numbers in place of the parameters."""
        params = [p for group in self.param_groups for p in group["params"]]
        numbers = {parameter: number for number, parameter in enumerate(params)}
        kept = {numbers[p]: self.state[p] for p in params if not _is_empty(self.state.get(p, {}))}
        state = {n: dict(x) if isinstance(x, dict) else x for n, x in kept.items()}
        groups = [g | {"params": [numbers[p] for p in g["params"]]} for g in self.param_groups]
        others = {key: value for key, value in self.state.items() if not isinstance(key, Tensor)}
        return {"state": state | others, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a copy of a saved state, on the devices of the parameters: all, or none."""
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= set(state_dict):
            raise ValueError(
                "An optimizer's state has the keys 'state' and 'param_groups'. Pass what "
                "optimizer.state_dict() gave, which may be one entry of a checkpoint."
            )
        saved = state_dict["param_groups"]
        sizes = [[len(g["params"]) for g in groups] for groups in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"The state has groups of {sizes[0]} parameters, and this optimizer of {sizes[1]}. "
                "Build the optimizer as it was when it was saved."
            )
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        groups, others = [], dict(state_dict["state"])
        for theirs, ours in zip(saved, self.param_groups, strict=True):
            lacking = self.defaults.keys() - theirs.keys()
            if lacking and not is_overridden(self, "__setstate__"):  # which may fill them in
                raise ValueError(
                    f"The state lacks {sorted(lacking)}, so it is no {type(self).__name__}'s. "
                    "Build the kind of optimizer that was saved."
                )
            names = {key: ours[key] for key in ours.keys() & {"param_names"}}
            groups.append(names | copy.deepcopy(theirs) | {"params": ours["params"]})
            for number, parameter in zip(theirs["params"], ours["params"], strict=True):
                if not isinstance(kept := others.pop(number, {}), dict):
                    state[parameter] = self._restored("state", kept, number, parameter)
                    continue
                for name, value in kept.items():
                    state[parameter][name] = self._restored(name, value, number, parameter)
        state.update(copy.deepcopy(others))  # what belongs to no parameter
        self.__setstate__({"state": state, "param_groups": groups})

    def _restored(self, name: str, value: Any, number: int, parameter: Tensor) -> Any:
        """A copy of one entry of a saved state, with its tensors converted for the parameter."""
        copies: dict[int, Any] = {}
        for path, x in optimizer_state.named_tensors(value, str(name)):
            if path in self._per_element and x.shape != parameter.shape:
                raise ValueError(
                    f"The saved {name} of parameter {number} has shape {tuple(x.shape)}, but the "
                    f"parameter has {tuple(parameter.shape)}. Build the model as it was when it "
                    "was saved."
                )
            if x.ndim or "step" not in path.split("."):  # as in PyTorch, a count stays as it is
                dtype = parameter.dtype if x.dtype.is_floating_point else x.dtype
                copies[id(x)] = x.detach().to(parameter.device, dtype, copy=True)
        return copy.deepcopy(value, copies)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


class CountingOptimizer(Optimizer):
    """An optimizer that counts each parameter's steps, as an int under "step" in its state."""

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state. As in PyTorch's, each count of steps is a host tensor."""
        saved = super().state_dict()
        for state in saved["state"].values():
            if isinstance(state, dict) and "step" in state:
                state["step"] = tensor(float(state["step"]), device="cpu")
        return saved

    def _restored(self, name: str, value: Any, number: int, parameter: Tensor) -> Any:
        if name == "step" and not is_overridden(self, "step"):  # another may count in place
            return int(value)
        return super()._restored(name, value, number, parameter)


def _is_empty(state: object) -> bool:
    """Merely looking a parameter up in `Optimizer.state` leaves an empty dict there."""
    return isinstance(state, dict) and not state


def _check_parameter(number: int, parameter: object, seen: set[Tensor]) -> None:
    if not isinstance(parameter, Tensor):
        fix = _PASS
        if isinstance(parameter, Iterator | list) or hasattr(parameter, "parameters"):
            fix = "Unpack each model's parameters: [*a.parameters(), *b.parameters()]."
        if isinstance(parameter, Real | np.ndarray):
            fix = "Make it a tensor of floats with tensor(..., requires_grad=True), and use that."
        raise TypeError(
            f"An optimizer updates tensors, but parameter {number} is {describe(parameter)}. {fix}"
        )
    if node := parameter.grad_fn:
        raise ValueError(
            f"Parameter {number} is a non-leaf tensor: `{node.op}` made it, at {node.position}. "
            "Gradients pass through it to the leaf behind it, so it cannot be optimized. Ask for "
            "the gradient last: x = x.detach().requires_grad_()."
        )
    if parameter in seen:
        raise ValueError(
            f"Parameter {number}, of shape {tuple(parameter.shape)}, is given twice, and would get "
            "two updates in a step. Put each parameter into one group, once."
        )


def settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """The defaults among the `locals()` of an `__init__`: all but PyTorch's hints for speed."""
    others = ("self", "params", "foreach", "fused", "__class__")
    return {name: value for name, value in arguments.items() if name not in others}


def decayed(grad: Tensor, parameter: Tensor, group: dict[str, Any]) -> Tensor:
    grad = grad.add(parameter, alpha=group["weight_decay"]) if group["weight_decay"] else grad
    return widened(grad)  # 256² is no float16
