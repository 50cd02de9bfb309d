"""Adagrad divides the gradient by the root of the sum of its past squares, so steps only shrink."""

from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.factors import add_scaled_
from edutensor.optim.optimizer import CountingOptimizer, Params, decayed, settings


class Adagrad(CountingOptimizer):
    """Steps of `lr * grad / √(sum of all squared gradients)`."""

    _per_element = ("sum",)
    _not_negative = ("lr", "lr_decay", "eps", "weight_decay", "initial_accumulator_value")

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
        super().__init__(params, settings(locals()))

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        if not state:
            state.update(step=0, sum=parameter._zeros().fill_(group["initial_accumulator_value"]))
        (rate,) = self._next_factors(parameter, state, group)
        grad = decayed(grad, parameter, group)
        total = state["sum"].add_(grad * grad)
        add_scaled_(parameter, grad / total.sqrt().add_(group["eps"]), rate)

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] = int(state["step"]) + 1
        return (-float(group["lr"]) / (1 + (state["step"] - 1) * group["lr_decay"]),)
