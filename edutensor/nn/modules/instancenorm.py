"""Instance norm measures each channel of each image by itself."""

from __future__ import annotations

from edutensor.core.dtypes import DTypeLike
from edutensor.nn import errors
from edutensor.nn.mistakes import refuse_overrides
from edutensor.nn.modules.normalization import Norm, group_norm
from edutensor.nn.windows import as_batch
from edutensor.ops import Tensor
from edutensor.ops.subclasses import overridable
from edutensor.registry import DeviceLike

_PYTORCHS_STEPS = "_check_input_dim _get_no_batch_dim _handle_no_batch_input _apply_instance_norm"


@overridable
def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """A function of its own, because `autocast` widens `group_norm` and leaves this alone."""
    return group_norm(x, x.shape[1], weight, bias, eps)


class InstanceNorm2d(Norm):
    """Normalizes each channel of each image: `group_norm` with a group for each channel."""

    _shown = ("num_features", "eps", "affine")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if track_running_stats:
            raise NotImplementedError("InstanceNorm2d keeps no running statistics. Pass False.")
        super().__init__((num_features,), affine, True, device, dtype)
        self.num_features, self.eps, self.affine = num_features, eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        refuse_overrides(self, f"{_PYTORCHS_STEPS} track_running_stats")
        errors.check_tensors("InstanceNorm2d", input=input)
        x = as_batch("InstanceNorm2d", input)
        return instance_norm(x, self.weight, self.bias, self.eps).reshape(input.shape)
