"""Adam's forerunners. Each divides the gradient by the root of its past squares, weight by weight.

Adagrad adds up all the squares, so its steps only shrink. RMSprop and Adadelta forget old ones.
"""

from typing import Any

from edutensor.arrays.dtypes import working
from edutensor.ops.factors import add_scaled_, scale_
from edutensor.optim.optimizer import CountingOptimizer, Params, check_settings
from edutensor.tensors.core import Tensor


def _decayed(grad: Tensor, parameter: Tensor, group: dict[str, Any]) -> Tensor:
    grad = grad.add(parameter, alpha=group["weight_decay"]) if group["weight_decay"] else grad
    return grad._convert(grad.device, working(grad.dtype), "precision")  # 256² is no float16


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
        grad = _decayed(grad, parameter, group)
        add_scaled_(
            parameter, grad / state["sum"].add_(grad * grad).sqrt().add_(group["eps"]), rate
        )

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] += 1
        return (-float(group["lr"]) / (1 + (state["step"] - 1) * group["lr_decay"]),)


class RMSprop(CountingOptimizer):
    """Steps of `lr * grad / √(running mean of squared gradients)`, with optional momentum."""

    _per_element = ("square_avg", "momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: dict[str, Any]) -> None:
        check_settings(group, "lr", "momentum", "alpha", "eps", "weight_decay")

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        def kept(name: str) -> Any:
            if name not in state:
                state[name] = parameter._zeros()
            return state[name]

        minus_lr, momentum = self._next_factors(parameter, state, group)
        grad, alpha = _decayed(grad, parameter, group), group["alpha"]
        square = kept("square_avg").mul_(alpha).add_(grad * grad, alpha=1 - alpha)
        velocity = kept("momentum_buffer") if group["momentum"] else None
        if group["centered"]:  # the variance, in place of the mean square
            mean = kept("grad_avg").mul_(alpha).add_(grad, alpha=1 - alpha)
            square = square - mean * mean
        change = grad / square.sqrt().add_(group["eps"])
        if velocity is not None:
            change = scale_(velocity, momentum).add_(change)
        add_scaled_(parameter, change, minus_lr)

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] = state.get("step", 0) + 1
        return -float(group["lr"]), group["momentum"]


class Adadelta(CountingOptimizer):
    """RMSprop whose step size is the root of a running mean of its own squared steps."""

    _per_element = ("square_avg", "acc_delta")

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
        defaults = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"maximize": maximize})

    def _check(self, group: dict[str, Any]) -> None:
        check_settings(group, "lr", "rho", "eps", "weight_decay")
        if group["rho"] > 1:
            raise ValueError(f"rho lies from 0 to 1, not {group['rho']}.")

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        if not state:
            state.update(step=0, square_avg=parameter._zeros(), acc_delta=parameter._zeros())
        (minus_lr,) = self._next_factors(parameter, state, group)
        grad, rho, eps = _decayed(grad, parameter, group), group["rho"], group["eps"]
        square = state["square_avg"].mul_(rho).add_(grad * grad, alpha=1 - rho)
        change = (state["acc_delta"] + eps).sqrt() / (square + eps).sqrt() * grad
        state["acc_delta"].mul_(rho).add_(change * change, alpha=1 - rho)
        add_scaled_(parameter, change, minus_lr)

    def _factors(self, state: dict[str, Any], group: dict[str, Any]) -> tuple[float, ...]:
        state["step"] += 1
        return (-float(group["lr"]),)
