"""Gradient descent: a small step against the gradient.

With momentum the step follows a running sum of gradients, in which zigzags cancel and a steady
slope adds up.
"""

from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.factors import add_scaled_, scale_
from edutensor.optim.optimizer import Optimizer, Params, settings


class SGD(Optimizer):
    """Stochastic gradient descent: `parameter -= lr * grad`, with optional momentum and decay."""

    _per_element = ("momentum_buffer",)
    _not_negative = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check(self, group: dict[str, Any]) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening.")

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        return -float(group["lr"]), group["momentum"]

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        minus_lr, momentum = self._next_factors(parameter, state, group)
        if group["weight_decay"]:
            grad = grad.add(parameter, alpha=group["weight_decay"])
        if group["momentum"]:
            if (velocity := state.get("momentum_buffer")) is None:
                velocity = state["momentum_buffer"] = grad.clone()
            else:
                scale_(velocity, momentum).add_(grad, alpha=1 - group["dampening"])
            grad = add_scaled_(grad.clone(), velocity, momentum) if group["nesterov"] else velocity
        add_scaled_(parameter, grad, minus_lr)
