"""Adam divides a running mean of the gradient by the root of a running mean of its square.

So every weight moves by about `lr` a step, however large or small its gradients are. Both means
start at 0, and early steps correct for that.
"""

import math
from collections.abc import Mapping
from typing import Any

from edutensor.arrays.dtypes import working
from edutensor.optim.optimizer import CountingOptimizer, Params, check_settings
from edutensor.tensors.core import Tensor


class Adam(CountingOptimizer):
    """Adaptive moment estimation. Its `weight_decay` is added to the gradient; see `AdamW`."""

    _per_element = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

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
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: dict[str, Any]) -> None:
        check_settings(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas are two numbers from 0 to below 1, not {group['betas']}.")

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        lr, decay, (beta1, beta2) = float(group["lr"]), group["weight_decay"], group["betas"]
        if not state:
            names = ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"]
            state.update({"step": 0} | {name: parameter._zeros() for name in names})
        if decay and group["decoupled_weight_decay"]:
            parameter.mul_(1 - lr * decay)
        elif decay:
            grad = grad.add(parameter, alpha=decay)
        step = state["step"] = state["step"] + 1
        mean = state["exp_avg"].mul_(beta1).add_(grad, alpha=1 - beta1)
        wide = grad._convert(grad.device, working(grad.dtype), "precision")  # 256² is no float16
        square = state["exp_avg_sq"].mul_(beta2).add_(wide * wide, alpha=1 - beta2)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"].clamp_(min=square)
        denominator = square.sqrt().div_(math.sqrt(1 - beta2**step)).add_(group["eps"])
        parameter.add_(mean / denominator, alpha=-lr / (1 - beta1**step))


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
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a saved state. The decay stays decoupled, even if the state is an `Adam`'s."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
