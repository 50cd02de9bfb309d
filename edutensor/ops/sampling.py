"""Random numbers. They are drawn on the host and uploaded, so a seed holds on every device.

The numbers are those of PyTorch on a CPU; `streams.py` makes them. As in PyTorch, a device that
is used as "cuda" has a default stream of its own.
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
from edutensor.ops import Tensor, is_tensor, streams
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.host_room import room_for
from edutensor.ops.host_steps import on_host
from edutensor.ops.streams import Stream
from edutensor.ops.subclasses import overridable
from edutensor.ops.writing import assign
from edutensor.plugin.dtypes import converted
from edutensor.registry import Device, DeviceLike, host
from edutensor.registry.handle import cuda, present

CAUSE = "random numbers"
_DEFAULT_SEED = 67280421310721  # PyTorch's


class Generator:
    """A stream of random numbers of its own, for the `generator=` of a function that draws some."""

    _jumps = 0  # 1 for "cuda", whose numbers must not repeat those that a seed gives the host

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = present(device)  # a stream serves every device alike
        self._jumps = int(self.device.type == "cuda")
        self.manual_seed(_DEFAULT_SEED)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if isinstance(earlier := attributes["_stream"], np.random.Generator):  # from a release
            state = earlier.bit_generator.state
            place, step = state["state"]["state"], state["state"]["inc"]
            self._stream = streams.after_pcg(self._seed, place, step, state["has_uint32"])

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        if tracer := capturing():
            tracer.reading(CAUSE)
        self._seed = operator.index(seed) % 2**64
        self._stream = streams.seeded(self._seed, bool(self._jumps))
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return that."""
        return self.manual_seed(int(np.random.default_rng().integers(2**63)))._seed

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """Where the stream has got to, as bytes in a host tensor, which a checkpoint can hold."""
        packed = self._stream.packed(self._seed)
        return Tensor(launch.upload(np.frombuffer(packed, np.uint8), host(), "construction"))

    def set_state(self, new_state: Tensor) -> Generator:
        """Go back to a state that `get_state` gave, here or in PyTorch."""
        if tracer := capturing():
            tracer.reading(CAUSE)
        if not is_tensor(new_state) or new_state.dtype is not dtypes.uint8:
            raise TypeError("A random state is the uint8 tensor that get_rng_state() gave.")
        if not (found := streams.unpacked(bytes(new_state.reshape(-1).tolist()))):
            raise RuntimeError(
                "This is not a state from get_rng_state(). The streams of PyTorch's GPUs are of "
                "another kind: use manual_seed."
            )
        self._seed, self._stream = found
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


def stream(generator: Generator | None, device: Device | None = None) -> Stream:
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


def laid_out(values: NDArray[Any], shape: Shape, strides: Shape | None = None) -> NDArray[Any]:
    """Flat values in a shape. PyTorch fills a tensor with these strides in its memory's order."""
    if strides is None:
        return values.reshape(shape)
    slots = [axis for axis in range(len(shape)) if shape[axis] > 1 and strides[axis]]
    by_stride = dict(zip(slots, sorted(slots, key=lambda axis: -abs(strides[axis])), strict=True))
    order = [by_stride.get(axis, axis) for axis in range(len(shape))]
    return values.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def strides_of(x: Tensor) -> Shape | None:
    """What `laid_out` needs to follow a tensor: nothing, if its elements lie row after row."""
    return None if x.layout.name != "strided" or x.is_contiguous() else x._array.strides


def drawn_like(
    x: Tensor, dtype: DType, generator: Generator | None, draw: Callable[[Stream, int], Any]
) -> Tensor:
    """A value from `draw(stream, count)` for each element of `x`."""
    shape, strides, count = x.shape, strides_of(x), x.numel()
    return drawn(x, shape, dtype, lambda: laid_out(draw(stream(generator), count), shape, strides))


@traced
def uniform_(
    x: Tensor, low: float = 0.0, /, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values that are spread evenly from `low` up to but without `to`."""
    check_floating("uniform_", x)
    if not low <= to:
        raise RuntimeError(f"uniform_ needs a range from low to high, not from {low} to {to}.")
    draw = functools.partial(Stream.uniform, dtype=x.dtype.numpy, low=float(low), high=float(to))
    return assign(x, drawn_like(x, x.dtype, generator, draw))


@traced
def normal_(
    x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values from a normal distribution."""
    check_floating("normal_", x)
    if not std >= 0:
        raise RuntimeError(f"std must not be negative, but it is {std}.")
    settings = x.dtype.numpy, float(mean), float(std), x.is_contiguous()
    return assign(x, drawn_like(x, x.dtype, generator, lambda own, n: own.normal(n, *settings)))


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
    draw = functools.partial(_choices, num_samples, replacement, generator, strides_of(input))
    return drawn(input, (*input.shape[:-1], num_samples), dtypes.int64, draw, input._array)


def _choices(
    num_samples: int,
    replacement: bool,
    generator: Generator | None,
    strides: Shape | None,
    weights: NDArray[Any],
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
    draws, shape = stream(generator), (*weights.shape[:-1], num_samples)
    if replacement and num_samples > 1:
        # The weights share out the line from 0 to 1, and each sample is a point on it.
        is_wide = weights.dtype.itemsize == 8 or rows.shape[1] > 2**24 or rows.max(initial=0) > 1e30
        ends = rows.cumsum(1, np.float64 if is_wide else np.float32)
        ends /= ends[:, -1:]
        points = draws.uniform(math.prod(shape), rows.dtype).reshape(-1, num_samples)
        return np.array(list(map(np.searchsorted, ends, points)), np.int64).reshape(shape)
    # A race: each index waits for a time whose rate is its weight, and the first to come win.
    times = laid_out(draws.exponential(weights.size, weights.dtype), weights.shape, strides)
    with np.errstate(all="ignore"):
        speeds = np.where(rows > 0, converted(rows / times, weights.dtype).astype(np.float64), -1)
    if num_samples == 1:
        return np.reshape(speeds.argmax(1), shape)
    first = np.argpartition(-speeds, num_samples - 1, 1)[:, :num_samples]
    order = np.argsort(-np.take_along_axis(speeds, first, 1), 1, "stable")
    return np.take_along_axis(first, order, 1).reshape(shape)


@overridable
@traced
def bernoulli_(x: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise with 0."""
    shape, source, number = (x.shape, p._array, 0.0) if is_tensor(p) else (x.shape, None, p)
    strides, count = strides_of(x), x.numel()

    def draw(chances: Any = number) -> Any:
        if not np.all((chances >= 0) & (chances <= 1)):
            raise RuntimeError(
                "A probability lies from 0 to 1. If these are scores, apply sigmoid."
            )
        if not isinstance(chances, np.ndarray):
            return laid_out(stream(generator).coins(count, float(chances)), shape, strides)
        kind = np.dtype(np.float64 if chances.dtype == np.float64 else np.float32)
        return laid_out(stream(generator).uniform(count, kind), shape, strides) < chances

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
    draw = functools.partial(Stream.exponential, dtype=x.dtype.numpy, rate=float(lambd))
    return assign(x, drawn_like(x, x.dtype, generator, draw))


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
    forked = default_generators() if enabled else []
    before = {each: (dict(vars(each)), stream(each).position) for each in forked}
    own = dict(device_generators)
    try:
        yield
    finally:
        if enabled:
            device_generators.clear()
            device_generators.update(own)
            for generator, (attributes, position) in before.items():
                vars(generator).update(attributes)
                generator._stream.position = position
