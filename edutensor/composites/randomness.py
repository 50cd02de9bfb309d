"""More random draws, and the state of a stream, which lets a run go on where it stopped."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from edutensor.arrays import dtypes
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import traced
from edutensor.ops import sampling
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.sampling import Generator
from edutensor.ops.writing import assign
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import randint, tensor
from edutensor.tensors.options import Settings, chosen

_FIELD = 16  # bytes for each of the five numbers in a state


@traced
def bernoulli_(x: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise with 0."""
    shape, source, number = (x.shape, p._array, 0.0) if is_tensor(p) else (x.shape, None, p)

    def draw(chances: Any = number) -> Any:
        if not np.all((chances >= 0) & (chances <= 1)):
            raise RuntimeError(
                "A probability lies from 0 to 1. If these are scores, apply sigmoid."
            )
        return sampling.stream(generator).random(shape) < chances

    return assign(x, sampling.drawn(x, shape, x.dtype, draw, source))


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
    times = sampling.drawn(
        x, shape, x.dtype, lambda: sampling.stream(generator).exponential(1 / lambd, shape)
    )
    return assign(x, times)


def random_(
    x: Tensor, low: int | None = None, /, to: int | None = None, *, generator: Any = None
) -> Tensor:
    """Fill with integers below one bound, between two, or up to what the dtype holds exactly."""
    bounds = [n for n in (low, to) if n is not None]
    if not bounds and x.dtype.is_floating_point:
        bounds = [2 ** (np.finfo(x.dtype.numpy).nmant + 1) + 1]
    elif not bounds:
        bounds = [2 if x.dtype is dtypes.bool_ else np.iinfo(x.dtype.numpy).max + 1]
    first, end = [0, *bounds][-2:]
    return x.copy_(randint(first, end, x.shape, generator=generator, options=x.options()))


@checks_arguments
def randint_like(
    input: Tensor, low: int | None = None, high: int | None = None, **settings: Unpack[Settings]
) -> Tensor:
    """`randint`, with the shape and the options of a tensor."""
    return randint(low, high, input.shape, options=chosen(settings, input.options()))


def generator_state(generator: Generator) -> Tensor:
    """Where the stream has got to, as bytes in a host tensor, which a checkpoint can hold."""
    state = generator._stream.bit_generator.state
    place = state["state"]["state"], state["state"]["inc"], state["has_uint32"], state["uinteger"]
    packed = b"".join(n.to_bytes(_FIELD, "little") for n in (generator._seed, *place))
    return tensor(np.frombuffer(packed, np.uint8), device="cpu")


def set_generator_state(generator: Generator, new_state: Tensor) -> Generator:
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
    generator.manual_seed(seed)._stream.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": place, "inc": step},
        "has_uint32": has_half,
        "uinteger": half,
    }
    return generator


def get_rng_state() -> Tensor:
    """The state of the stream that is used when no generator is given."""
    return generator_state(sampling.default_generator())


def set_rng_state(new_state: Tensor) -> None:
    """Put the default stream back to a state that `get_rng_state` gave."""
    set_generator_state(sampling.default_generator(), new_state)


def seed() -> int:
    """Restart the default stream from a seed that the operating system picks, and return that."""
    return sampling.manual_seed(Generator().seed()).initial_seed()


def initial_seed() -> int:
    """The seed that the default stream started from."""
    return sampling.default_generator().initial_seed()


@contextlib.contextmanager
def fork_rng(devices: object = None, enabled: bool = True) -> Iterator[None]:
    """Put the default streams of all devices back at the end of a `with` block."""
    before = {each: generator_state(each) for each in sampling.default_generators()}
    own = dict(sampling.device_generators)
    try:
        yield
    finally:
        if enabled:
            sampling.device_generators.clear()
            sampling.device_generators.update(own)
            for generator, state in before.items():
                set_generator_state(generator, state)
