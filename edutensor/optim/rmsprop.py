"""RMSprop divides the gradient by the root of a running mean of its squares, weight by weight."""

from typing import Any

from edutensor.ops import Tensor
from edutensor.ops.factors import add_scaled_, scale_
from edutensor.optim.optimizer import CountingOptimizer, Params, decayed, settings


class RMSprop(CountingOptimizer):
    """Steps of `lr * grad / √(running mean of squared gradients)`, with optional momentum."""

    _per_element = ("square_avg", "momentum_buffer", "grad_avg")
    _not_negative = ("lr", "momentum", "alpha", "eps", "weight_decay")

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
        super().__init__(params, settings(locals()))

    def _update(
        self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        def kept(name: str) -> Any:
            if name not in state:
                state[name] = parameter._zeros()
            return state[name]

        minus_lr, momentum = self._next_factors(parameter, state, group)
        grad, alpha = decayed(grad, parameter, group), group["alpha"]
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
