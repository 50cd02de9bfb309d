"""Random numbers. They are drawn on the host and uploaded, so a seed holds on every device.

As in PyTorch, a device that is used as "cuda" has a default stream of its own.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.autograd.handlers import capturing, traced
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import DType
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.host_room import room_for
from edutensor.ops.host_steps import on_host
from edutensor.ops.subclasses import overridable
from edutensor.ops.writing import assign
from edutensor.plugin.dtypes import limits_of
from edutensor.registry import Device, DeviceLike, host
from edutensor.registry.handle import cuda

CAUSE = "random numbers"
_FIELD = 16  # bytes for each of the five numbers in a state


class Generator:
    """A stream of random numbers of its own, for the `generator=` of a function that draws some."""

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

    def get_state(self) -> Tensor:
        """Where the stream has got to, as bytes in a host tensor, which a checkpoint can hold."""
        state = self._stream.bit_generator.state
        place = (
            state["state"]["state"],
            state["state"]["inc"],
            state["has_uint32"],
            state["uinteger"],
        )
        packed = b"".join(n.to_bytes(_FIELD, "little") for n in (self._seed, *place))
        return Tensor(launch.upload(np.frombuffer(packed, np.uint8), host(), "construction"))

    def set_state(self, new_state: Tensor) -> Generator:
        """Go back to a state that `get_state` gave."""
        if not is_tensor(new_state) or new_state.dtype is not dtypes.uint8:
            raise TypeError("A random state is the uint8 tensor that get_rng_state() gave.")
        packed = bytes(new_state.reshape(-1).tolist())
        numbers = [int.from_bytes(packed[n : n + _FIELD], "little") for n in range(0, 80, _FIELD)]
        seed, place, step, has_half, half = numbers
        if len(packed) != 5 * _FIELD or has_half > 1 or half >= 2**32:
            raise RuntimeError(
                "This is not a state from edutensor's get_rng_state(). PyTorch's streams are of "
                "another kind: use manual_seed."
            )
        self.manual_seed(seed)._stream.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": place, "inc": step},
            "has_uint32": has_half,
            "uinteger": half,
        }
        return self


device_generators: dict[Device, Generator] = {}
_drawing_for: ContextVar[Device | None] = ContextVar("device", default=None)


@functools.cache
def _shared_generator() -> Generator:
    generator = Generator()
    generator.seed()
    return generator


def default_generator(device: Device | None = None) -> Generator:
    """The shared stream, unless the device was chosen as "cuda" or has been seeded as that."""
    if (
        device
        and device in cuda.chosen
        and device.type == "cuda"
        and device not in device_generators
    ):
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
    if like.is_meta:
        return Tensor(Array.empty(shape, dtype, like.device))
    with room_for(math.prod(shape)):
        out = Array.empty(shape, dtype, like.device)
        on_host(functools.partial(draw_for, like.device, draw), CAUSE, source, out)
    return Tensor(out)


def uniform(shape: Shape, dtype: DType, generator: Generator | None) -> NDArray[Any]:
    """Values from [0, 1). They are rounded down, because rounding to nearest could give 1."""
    grid = 2.0 ** (limits_of(dtype.numpy).nmant + 1)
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


@overridable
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


@overridable
@traced
def bernoulli_(x: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise with 0."""
    shape, source, number = (x.shape, p._array, 0.0) if is_tensor(p) else (x.shape, None, p)

    def draw(chances: Any = number) -> Any:
        if not np.all((chances >= 0) & (chances <= 1)):
            raise RuntimeError(
                "A probability lies from 0 to 1. If these are scores, apply sigmoid."
            )
        return stream(generator).random(shape) < chances

    return assign(x, drawn(x, shape, x.dtype, draw, source))


@checks_arguments
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probability that each element gives, or with `p`, and otherwise 0."""
    if p is None:
        check_floating("bernoulli", input)
    return bernoulli_(input._zeros(), input if p is None else p, generator=generator)


@traced
def exponential_(x: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with waiting times for events that come at the rate `lambd`."""
    check_floating("exponential_", x)
    if not lambd > 0:
        raise RuntimeError(f"lambd is a rate above 0, not {lambd}.")
    shape = x.shape
    times = drawn(x, shape, x.dtype, lambda: stream(generator).exponential(1 / lambd, shape))
    return assign(x, times)


def get_rng_state() -> Tensor:
    """The state of the stream that is used when no generator is given."""
    return default_generator().get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default stream back to a state that `get_rng_state` gave."""
    default_generator().set_state(new_state)


def seed() -> int:
    """Restart the default stream from a seed that the operating system picks, and return that."""
    return manual_seed(Generator().seed()).initial_seed()


def initial_seed() -> int:
    """The seed that the default stream started from."""
    return default_generator().initial_seed()


@contextlib.contextmanager
def fork_rng(devices: object = None, enabled: bool = True) -> Iterator[None]:
    """Put the default streams of all devices back at the end of a `with` block."""
    before = {each: each.get_state() for each in default_generators()}
    own = dict(device_generators)
    try:
        yield
    finally:
        if enabled:
            device_generators.clear()
            device_generators.update(own)
            for generator, state in before.items():
                generator.set_state(state)
