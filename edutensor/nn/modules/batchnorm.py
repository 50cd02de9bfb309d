"""Batch norm measures each channel across the batch. It keeps running averages to use after
training, when there may be no batch.
"""

from __future__ import annotations

import math
from typing import Any

from edutensor.autograd.handlers import capturing
from edutensor.autograd.modes import no_grad
from edutensor.core import dtypes
from edutensor.core.dtypes import DTypeLike
from edutensor.nn import errors
from edutensor.nn.modules.lazy import _Lazy
from edutensor.nn.modules.normalization import Norm, checked_input
from edutensor.ops import Tensor
from edutensor.ops.elementwise import rounded_like
from edutensor.ops.factories import ones, zeros
from edutensor.ops.factors import add_scaled_
from edutensor.ops.subclasses import overridable
from edutensor.registry import DeviceLike

_FRESH_STATISTICS = {"running_mean": 0, "running_var": 1, "num_batches_tracked": 0}


@overridable
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel of `(n, channels, ...)`. In training, update the running averages."""
    errors.check_channels(input, next((x for x in (weight, running_mean) if x is not None), None))
    averages = {"running_mean": running_mean, "running_var": running_var}
    x = checked_input("batch_norm", input, input.shape[1:2], weight=weight, bias=bias, **averages)
    axes, column = (0, *range(2, x.ndim)), (x.shape[1], *[1] * (x.ndim - 2))
    if training and not x.numel():  # an empty batch has no mean, and must not spread a NaN
        deviations, variance = x, x._zeros(x.shape[1:2]) + 1
    elif training:
        count = math.prod(x.shape[axis] for axis in axes)
        if count == 1:
            raise errors.ShapeError(
                f"In training, batch norm needs more than 1 value per channel for a variance, "
                f"but the input has shape {tuple(x.shape)}. To predict, call model.eval() first; "
                "to skip a last batch of one, give the DataLoader drop_last=True."
            )
        mean = x.mean(axes)
        deviations = x - mean.reshape(column)
        variance = (deviations * deviations).mean(axes)
        _track(running_mean, mean, momentum, momentum)
        # The running variance is an estimate for all data, so it divides by n - 1.
        _track(running_var, variance, momentum, momentum * count / (count - 1))
    elif running_mean is None or running_var is None:
        raise RuntimeError("Outside training, batch_norm needs running_mean and running_var.")
    else:
        deviations, variance = x - running_mean.reshape(column), running_var.to(x.dtype)
    scale = (variance + eps).rsqrt()
    out = deviations * (scale if weight is None else scale * weight).reshape(column)
    return rounded_like(out if bias is None else out + bias.reshape(column), input)


@no_grad()
def _track(running: Tensor | None, batch: Tensor, momentum: float, share: float) -> None:
    if running is not None:
        add_scaled_(running.mul_(1 - momentum), batch, share)


class _BatchNorm(Norm):
    _shapes: tuple[str, ...]
    _ndims: tuple[int, ...]
    _version = 2
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name in _FRESH_STATISTICS:
            self.register_buffer(name, None)
        if track_running_stats:
            self.running_mean = zeros(num_features, device=device, dtype=dtype)
            self.running_var = ones(num_features, device=device, dtype=dtype)
            self.num_batches_tracked = zeros((), device=device, dtype=dtypes.int64)
        self.reset_parameters()

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *args: Any
    ) -> None:
        """Older and converted checkpoints lack the count of batches."""
        if metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            own = self.num_batches_tracked
            count = own.new_zeros((), device="cpu") if own.is_meta else own
            state.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state, prefix, metadata, *args)

    def reset_running_stats(self) -> None:
        """Forget the running averages."""
        for name, value in _FRESH_STATISTICS.items():
            if (buffer := getattr(self, name)) is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0, and forget the running averages."""
        super().reset_parameters()
        self.reset_running_stats()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ndims:
            fix = "BatchNorm2d is for a batch of images, and BatchNorm1d for vectors or sequences."
            if input.ndim + 1 in self._ndims and input.shape[0] == self.num_features:
                fix += " If this is one example, make it a batch: input.unsqueeze(0)."
            raise errors.ShapeError(
                f"This layer takes {' or '.join(self._shapes)}, not shape {tuple(input.shape)}. "
                + fix
            )

    def forward(self, input: Tensor) -> Tensor:
        errors.check_tensors("batch_norm", input=input)
        self._check_input_dim(input)
        is_frozen = self.training and not self.track_running_stats
        mean, variance = (None, None) if is_frozen else (self.running_mean, self.running_var)
        batches = self.num_batches_tracked if self.training and not is_frozen else None
        momentum: Any = self.momentum or 0.0
        if self.momentum is None and batches is not None:  # every batch counts the same
            momentum = 1 / ((batches if capturing() or batches.is_meta else batches.item()) + 1)
        use_batch_stats = self.training or mean is None
        out = batch_norm(
            input, mean, variance, self.weight, self.bias, use_batch_stats, momentum, self.eps
        )
        if batches is not None:
            batches.add_(1)
        return out

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of `(n, channels)` or `(n, channels, length)`, with weights and averages."""

    _ndims, _shapes = (2, 3), ("(n, channels)", "(n, channels, length)")


class BatchNorm2d(_BatchNorm):
    """`batch_norm` of `(n, channels, height, width)`, with weights and averages."""

    _ndims, _shapes = (4,), ("(n, channels, height, width)",)


class LazyBatchNorm1d(_Lazy, BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""

    _input_axis = 1


class LazyBatchNorm2d(_Lazy, BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""

    _input_axis = 1
