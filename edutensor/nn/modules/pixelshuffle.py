"""Trading channels for pixels, as networks for super-resolution do."""

from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments


@checks_arguments
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Make a square of `r` by `r` pixels from each `r * r` channels, where `r` is the factor."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % r**2:
        raise RuntimeError(
            f"pixel_shuffle needs images whose channels are a multiple of {r} × {r}, but the shape "
            f"is {tuple(input.shape)}."
        )
    *batch, channels, height, width = input.shape
    squares = input.reshape(*batch, channels // r**2, r, r, height, width)
    rows = squares.movedim((-4, -3), (-3, -1))
    return rows.reshape(*batch, channels // r**2, height * r, width * r)


class PixelShuffle(Module):
    """`pixel_shuffle`, as a layer."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)
