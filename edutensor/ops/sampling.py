"""Random numbers. They are drawn on the host and uploaded, so a seed holds on every device.

As in PyTorch, a device that is used as "cuda" has a default stream of its own.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edutensor.arrays import dtypes
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DType
from edutensor.arrays.host_steps import on_host
from edutensor.arrays.strides import Shape
from edutensor.events.observer import capturing, traced
from edutensor.on_demand import Method
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.host_room import room_for
from edutensor.ops.writing import assign
from edutensor.registry import Device, DeviceLike
from edutensor.registry.handle import cuda

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

CAUSE = "random numbers"


class Generator:
    """A stream of random numbers of its own, for the `generator=` of a function that draws some."""

    get_state = Method("composites.randomness", "generator_state")
    set_state = Method("composites.randomness", "set_generator_state")

    _jumps = 0  # 1 for "cuda", whose numbers must not repeat those that a seed gives the host

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)  # a stream serves every device alike
        self._jumps = int(self.device.type == "cuda")
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        if tracer := capturing():
            tracer.reading(CAUSE)
        self._seed = operator.index(seed) % 2**64
        self._stream = np.random.Generator(np.random.PCG64(self._seed).jumped(self._jumps))
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return that."""
        return self.manual_seed(int(np.random.default_rng().integers(2**63)))._seed

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed


device_generators: dict[Device, Generator] = {}
_drawing_for: ContextVar[Device | None] = ContextVar("device", default=None)


@functools.cache
def _shared_generator() -> Generator:
    generator = Generator()
    generator.seed()
    return generator


def default_generator(device: Device | None = None) -> Generator:
    """The shared stream, unless the device was chosen as "cuda" or has been seeded as that."""
    if device in cuda.chosen and device.type == "cuda" and device not in device_generators:
        device_generators[device] = Generator(device).manual_seed(_shared_generator()._seed)
    return device_generators[device] if device in device_generators else _shared_generator()


def default_generators() -> list[Generator]:
    return list(dict.fromkeys(map(default_generator, [None, *cuda.chosen, *device_generators])))


def manual_seed(seed: int) -> Generator:
    """Seed the streams that are used when no generator is given, on all devices."""
    generator = _shared_generator().manual_seed(seed)
    device_generators.clear()
    default_generators()
    return generator


def stream(generator: Generator | None, device: Device | None = None) -> np.random.Generator:
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be an edutensor.Generator, not {generator!r}.")
    if tracer := capturing():
        tracer.reading(CAUSE)
    return (generator or default_generator(device or _drawing_for.get()))._stream


def draw_for(device: Device, draw: Callable[..., Any], *args: Any) -> Any:
    """Call `draw`, with this device's default stream."""
    token = _drawing_for.set(device)
    try:
        return draw(*args)
    finally:
        _drawing_for.reset(token)


def drawn(
    like: Tensor, shape: Shape, dtype: DType, draw: Callable[..., Any], source: Array | None = None
) -> Tensor:
    """What `draw` gives, on the device of `like`. A replay of a captured step draws again."""
    with room_for(math.prod(shape)):
        out = Array.empty(shape, dtype, like.device)
        on_host(functools.partial(draw_for, like.device, draw), CAUSE, source, out)
    return like._wrap(out)


def uniform(shape: Shape, dtype: DType, generator: Generator | None) -> NDArray[Any]:
    """Values from [0, 1). They are rounded down, because rounding to nearest could give 1."""
    grid = 2.0 ** (np.finfo(dtype.numpy).nmant + 1)
    return np.asarray(np.floor(stream(generator).random(shape) * grid) / grid, dtype.numpy)


@traced
def uniform_(
    x: Tensor, low: float = 0.0, /, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values that are spread evenly from `low` up to but without `to`."""
    check_floating("uniform_", x)
    if not low <= to:
        raise RuntimeError(f"uniform_ needs a range from low to high, not from {low} to {to}.")
    shape, dtype = x.shape, x.dtype

    def draw() -> Any:
        return low + (to - low) * uniform(shape, dtype, generator).astype(np.float64)

    return assign(x, drawn(x, shape, dtype, draw))


@traced
def normal_(
    x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values from a normal distribution."""
    check_floating("normal_", x)
    if not std >= 0:
        raise RuntimeError(f"std must not be negative, but it is {std}.")
    shape = x.shape
    return assign(x, drawn(x, shape, x.dtype, lambda: stream(generator).normal(mean, std, shape)))


@traced
@checks_arguments
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw indices from each row of weights, which need not add up to 1."""
    check_floating("multinomial", input)
    num_samples = operator.index(num_samples)
    if input.ndim not in (1, 2) or num_samples < 1:
        raise RuntimeError(
            f"multinomial draws at least one sample from a vector or a matrix, not {num_samples} "
            f"from shape {tuple(input.shape)}."
        )
    draw = functools.partial(_choices, num_samples, replacement, generator)
    return drawn(input, (*input.shape[:-1], num_samples), dtypes.int64, draw, input._array)


def _choices(
    num_samples: int, replacement: bool, generator: Generator | None, weights: NDArray[Any]
) -> NDArray[Any]:
    with room_for(weights.size):
        rows = np.atleast_2d(weights).astype(np.float64)
    if not (np.isfinite(rows) & (rows >= 0)).all() or not rows.any(1).all():
        raise RuntimeError(
            "multinomial needs weights that are finite, not negative and not all 0. "
            "If these are scores, apply softmax first."
        )
    if not replacement and (rows.astype(bool).sum(1) < num_samples).any():
        raise RuntimeError(
            f"A row has fewer than {num_samples} weights above 0. Pass replacement=True."
        )
    draw = stream(generator).choice
    chosen = [draw(len(row), num_samples, replacement, row / row.sum()) for row in rows]
    return np.array(chosen, np.int64).reshape(*weights.shape[:-1], num_samples)
