"""L-BFGS estimates the curvature from how the gradient changed over the last steps."""

from collections.abc import Callable
from typing import Any

from edutensor.autograd.modes import enable_grad, no_grad
from edutensor.ops import Tensor
from edutensor.ops.joining import cat
from edutensor.optim.optimizer import Optimizer, Params, settings


class LBFGS(Optimizer):
    """Each `step(closure)` makes up to `max_iter` moves, with a call of the closure for each."""

    _not_negative = ("lr",)

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, settings(locals()))

    def _check(self, group: dict[str, Any]) -> None:
        super()._check(group)
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector. Give it a single group.")
        if group["line_search_fn"] is not None:
            raise NotImplementedError("LBFGS has no line search. Leave it out, and lower lr.")

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move the parameters, and return the loss from before the first move."""
        if closure is None:
            raise TypeError(
                "LBFGS.step needs a closure, which calls backward and returns the loss."
            )
        group = self.param_groups[0]
        params, least = group["params"], group["tolerance_change"]
        state = self.state[params[0]]

        def evaluated() -> tuple[Any, float, Tensor]:
            with enable_grad():
                loss = closure()
            state["func_evals"] = state.get("func_evals", 0) + 1
            grads = [(x._zeros() if x.grad is None else x.grad).reshape(-1) for x in params]
            return loss, float(loss), cat(grads)

        first, loss, grad = evaluated()
        for count in range(1, group["max_iter"] + 1):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            direction = _direction(state, grad, group["history_size"])
            caution = min(1.0, 1 / float(grad.abs().sum())) if state["n_iter"] == 1 else 1
            state.update(d=direction, t=caution * group["lr"], prev_flat_grad=grad)
            if grad.dot(direction) > -least:
                break
            move = direction * state["t"]
            for x, part in zip(params, move.split([x.numel() for x in params]), strict=True):
                x.add_(part.view(x.shape))
            if count == group["max_iter"]:
                break
            before, (_, loss, grad) = loss, evaluated()
            is_still = move.abs().max() <= least or abs(loss - before) < least
            if is_still or count + 1 >= group["max_eval"]:
                break
        return first


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """`-grad` times the estimate of the inverse Hessian, by the two-loop recursion."""
    state["n_iter"] = state.get("n_iter", 0) + 1
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    y, s = grad - state["prev_flat_grad"], state["d"] * state["t"]
    if (curvature := y.dot(s)) > 1e-10:
        for name, new in (("old_dirs", y), ("old_stps", s), ("ro", 1 / curvature)):
            state[name] = [*state[name], new][-history_size:]
        state["H_diag"] = curvature / y.dot(y)
    history: list[tuple[Tensor, Tensor, Tensor]] = list(
        zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True)
    )
    direction, shares = -grad, list[Tensor]()
    for y, s, ro in reversed(history):
        shares.append(s.dot(direction) * ro)
        direction = direction - shares[-1] * y
    direction = direction.mul(state["H_diag"])
    for y, s, ro in history:
        direction = direction + (shares.pop() - y.dot(direction) * ro) * s
    return direction
