"""Adam divides a running mean of the gradient by the root of a running mean of its square.

So every weight moves by about `lr` a step, however large or small its gradients are. Both means
start at 0, and early steps correct for that.
"""

import math
from collections.abc import Mapping
from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.elementwise import widened
from edutensor.ops.factors import add_scaled_, scale_
from edutensor.optim.optimizer import CountingOptimizer, Params, settings


class Adam(CountingOptimizer):
    """Adaptive moment estimation. Its `weight_decay` is added to the gradient; see `AdamW`."""

    _per_element = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _not_negative = ("lr", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check(self, group: dict[str, Any]) -> None:
        super()._check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas are two numbers from 0 to below 1, not {group['betas']}.")

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        lr, (beta1, beta2) = float(group["lr"]), group["betas"]
        step = state["step"] = int(state.get("step", 0)) + 1
        corrections = -lr / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)
        return 1 - lr * group["weight_decay"], beta1, 1 - beta1, beta2, 1 - beta2, *corrections

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        names = [] if state else ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"]
        zeros = {name: parameter._zeros() for name in names}
        factors = self._next_factors(parameter, state, group)
        shrink, beta1, rest1, beta2, rest2, rate, boost = factors
        state.update(zeros)
        if group["weight_decay"] and group["decoupled_weight_decay"]:
            scale_(parameter, shrink)
        elif group["weight_decay"]:
            grad = grad.add(parameter, alpha=group["weight_decay"])
        mean = add_scaled_(scale_(state["exp_avg"], beta1), grad, rest1)
        wide = widened(grad)  # 256² is no float16
        square = add_scaled_(scale_(state["exp_avg_sq"], beta2), wide * wide, rest2)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"].clamp_(min=square)
        add_scaled_(parameter, mean / scale_(square.sqrt(), boost).add_(group["eps"]), rate)


class AdamW(Adam):
    """Adam with decoupled weight decay, which shrinks the weights and leaves the gradient alone."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **settings(locals()), decoupled_weight_decay=True)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a saved state. The decay stays decoupled, even if the state is an `Adam`'s."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
