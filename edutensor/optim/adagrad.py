"""Adagrad divides the gradient by the root of the sum of its past squares, so steps only shrink."""

from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.factors import add_scaled_
from edutensor.optim.optimizer import CountingOptimizer, Params, check_settings, decayed


class Adagrad(CountingOptimizer):
    """Steps of `lr * grad / √(sum of all squared gradients)`."""

    _per_element = ("sum",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: dict[str, Any]) -> None:
        check_settings(group, "lr", "lr_decay", "eps", "weight_decay", "initial_accumulator_value")

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        if not state:
            state.update(step=0, sum=parameter._zeros().fill_(group["initial_accumulator_value"]))
        (rate,) = self._next_factors(parameter, state, group)
        grad = decayed(grad, parameter, group)
        add_scaled_(
            parameter, grad / state["sum"].add_(grad * grad).sqrt().add_(group["eps"]), rate
        )

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] = int(state["step"]) + 1
        return (-float(group["lr"]) / (1 + (state["step"] - 1) * group["lr_decay"]),)
