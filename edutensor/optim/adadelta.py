"""Adadelta is RMSprop with a step size that adapts too."""

from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.factors import add_scaled_
from edutensor.optim.optimizer import CountingOptimizer, Params, decayed, settings


class Adadelta(CountingOptimizer):
    """RMSprop whose step size is the root of a running mean of its own squared steps."""

    _per_element = ("square_avg", "acc_delta")
    _not_negative = ("lr", "rho", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check(self, group: dict[str, Any]) -> None:
        super()._check(group)
        if group["rho"] > 1:
            raise ValueError(f"rho lies from 0 to 1, not {group['rho']}.")

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        if not state:
            state.update(step=0, square_avg=parameter._zeros(), acc_delta=parameter._zeros())
        (minus_lr,) = self._next_factors(parameter, state, group)
        grad, rho, eps = decayed(grad, parameter, group), group["rho"], group["eps"]
        square = state["square_avg"].mul_(rho).add_(grad * grad, alpha=1 - rho)
        change = (state["acc_delta"] + eps).sqrt() / (square + eps).sqrt() * grad
        state["acc_delta"].mul_(rho).add_(change * change, alpha=1 - rho)
        add_scaled_(parameter, change, minus_lr)

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] = int(state["step"]) + 1
        return (-float(group["lr"]),)
