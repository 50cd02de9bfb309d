"""Gradient clipping. One steep batch can throw the weights far off, so its norm is capped."""

from collections.abc import Iterable

from edutensor.autograd.modes import no_grad
from edutensor.nn.mistakes import check_parameters
from edutensor.ops import Tensor
from edutensor.ops.factories import zeros
from edutensor.ops.joining import stack


def _gradients(name: str, parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    check_parameters(name, tensors)
    return [x.grad for x in tensors if x.grad is not None]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all the gradients alike, so that their joint norm is `max_norm` at most.

    It returns the norm that they had. The factor stays on the device, so the host never waits.
    """
    if not (grads := _gradients("clip_grad_norm_", parameters)):
        return zeros(())
    order = float(norm_type)
    total = stack([grad.norm(order).to(grads[0].device) for grad in grads]).norm(order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"The gradients' norm is {total.item()}, so they cannot be clipped. Find the cause "
            "with autograd.detect_anomaly()."
        )
    factor = (max_norm / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(factor.to(grad.device))
    return total


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Keep each element of each gradient between `-clip_value` and `clip_value`."""
    for grad in _gradients("clip_grad_value_", parameters):
        grad.clamp_(-clip_value, clip_value)
