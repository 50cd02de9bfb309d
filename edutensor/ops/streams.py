"""A stream of random words, and how they become numbers: in the same way as in PyTorch on a CPU.

The words come from the Mersenne Twister, 32 bits at a time. For a seed to give PyTorch's numbers,
each method must use as many words as PyTorch does, in its order, and in its precision.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin.dtypes import converted

_CHUNK = 2**14  # numbers that are made at a time, so that the steps between stay in the cache
_WORDS = 624  # in the twister's state
# PyTorch's state: the seed; words left, plus 1; whether it is seeded; the next word's index; the
# words; and a spare normal value, with whether there is one.
_STATE = struct.Struct(f"<QiiQ{_WORDS}Q8xd8xi12x")
_EARLIER_STATE = 80  # bytes, from the releases that used numpy's PCG64


class Stream:
    """The methods give flat arrays. `dtype` is numpy's, and a 16-bit float is made as float32."""

    def __init__(self, key: int | Sequence[int]) -> None:
        self._bits = np.random.MT19937(0)
        np.random.RandomState(self._bits).seed(key)  # the classic seeding, which PyTorch uses
        self._spare: float | None = None  # normal values come in pairs

    def _words(self, count: int, wide: bool) -> NDArray[Any]:
        """Words of 32 bits, or with `wide` of 64: two joined, with the high half first."""
        if not wide:
            return self._bits.random_raw(count)
        if count > 1000:  # the same words, with more work to begin and less for each
            return np.random.Generator(self._bits).integers(2**64, size=count, dtype=np.uint64)
        halves = self._bits.random_raw(2 * count)
        return halves[::2] << 32 | halves[1::2]

    def _numerators(self, count: int, bits: int) -> NDArray[np.int64]:
        words = self._words(count, bits > 32).view(np.int64)
        words &= 2**bits - 1
        return words

    def _fractions(self, count: int, is_double: bool) -> NDArray[Any]:
        """Values from [0, 1), made of as many low bits as the float holds."""
        if is_double:
            return self._numerators(count, 53) * 2.0**-53
        return self._numerators(count, 24).astype(np.float32) * np.float32(2.0**-24)

    def uniform(
        self, count: int, dtype: np.dtype[Any], low: float = 0.0, high: float = 1.0
    ) -> NDArray[Any]:
        """Values from `low` up to but without `high`."""
        is_double = dtype.itemsize == 8
        if (low, high) == (0, 1) and dtype.itemsize > 2:
            return _in_chunks(count, dtype, lambda n: self._fractions(n, is_double))
        with np.errstate(over="ignore"):
            first, last = (low, high) if is_double else (np.float32(low), np.float32(high))
            width, end = np.float64(last - first), converted(high, dtype)
        if not np.isfinite(width):
            raise RuntimeError(f"The range from {low} to {high} is too wide for {dtype.name}.")

        def make(n: int) -> NDArray[Any]:
            exact = self._fractions(n, is_double) * width + first  # rounded once, as by an fma
            values = (exact if is_double else exact.astype(np.float32)).astype(dtype, copy=False)
            values[values == end] = low  # rounding can reach the end of the range
            return np.asarray(values)

        return _in_chunks(count, dtype, make)

    def normal(
        self,
        count: int,
        dtype: np.dtype[Any],
        mean: float = 0.0,
        std: float = 1.0,
        is_contiguous: bool = True,
    ) -> NDArray[Any]:
        """Box and Muller's method: a random radius and angle give two values, as x and y."""
        if count < 16 or not is_contiguous:
            return _in_chunks(count, dtype, lambda n: self._normal_pairs(n) * std + mean)

        def blocks(n: int) -> NDArray[Any]:
            """Of each 16 fractions, the first eight give radii and the last eight angles."""
            values = self._fractions(n, dtype.itemsize == 8).reshape(-1, 2, 8)
            radius = np.sqrt(-2 * np.log(1 - values[:, 0]))
            angle = values[:, 1] * (2 * math.pi)
            values[:, 0], values[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
            return (values if (mean, std) == (0, 1) else values * std + mean).reshape(-1)

        if not (rest := count % 16):
            return _in_chunks(count, dtype, blocks)
        out = _in_chunks(count, dtype, blocks, count - rest)
        if dtype.itemsize > 2:  # PyTorch draws for the rest too, and then overwrites that
            self._words(rest, dtype.itemsize == 8)
        out[-16:] = blocks(16)
        return out

    def _normal_pairs(self, count: int) -> NDArray[Any]:
        spare = [] if self._spare is None else [self._spare]
        fractions = self._fractions((count - len(spare) + 1) // 2 * 2, True)
        # As a complex number, a point's x and y lie side by side.
        radius = np.sqrt(-2 * np.log1p(-fractions[1::2]))
        values = (radius * np.exp(2j * math.pi * fractions[::2])).view(np.float64)
        values = np.concatenate([spare, values]) if spare else values
        self._spare = float(values[-1]) if len(values) > count else None
        return values[:count]

    def exponential(self, count: int, dtype: np.dtype[Any], rate: float = 1.0) -> NDArray[Any]:
        return _in_chunks(count, dtype, lambda n: -1 / rate * np.log1p(-self._fractions(n, True)))

    def coins(self, count: int, chance: float) -> NDArray[Any]:
        """Bools that are true with one chance."""
        limit = math.ceil(chance * 2**53)
        return _in_chunks(count, np.dtype(bool), lambda n: self._numerators(n, 53) < limit)

    def integers(self, count: int, low: int, end: int, wide: bool | None = None) -> NDArray[Any]:
        """A word modulo the range. A large range takes two words, so that it stays even."""
        span, start = np.uint64(end - low), np.uint64(low % 2**64)
        is_wide = end - low >= 2**28 if wide is None else wide

        def make(n: int) -> NDArray[Any]:
            words = self._words(n, is_wide)
            words -= words // span * span  # numpy's % is several times slower
            words += start
            return words.view(np.int64)

        return _in_chunks(count, np.dtype(np.int64), make)

    def permutation(self, count: int) -> NDArray[Any]:
        """Fisher and Yates's shuffle: step `i` swaps place `i` with a random one from `i` on."""
        steps = np.arange(count, dtype=np.int64)  # in a browser the default has 32 bits
        targets = steps.copy()
        targets[:-1] += self._words(max(count - 1, 0), False).view(np.int64) % (count - steps[:-1])
        if count > 400:
            return _after_swaps(targets)
        order = steps.tolist()
        for step, target in enumerate(targets.tolist()):
            order[step], order[target] = order[target], order[step]
        return np.array(order, np.int64)

    @property
    def position(self) -> tuple[Any, float | None]:
        """Where the stream has got to. Assign it to go back there."""
        return self._bits.state, self._spare

    @position.setter
    def position(self, position: tuple[Any, float | None]) -> None:
        self._bits.state, self._spare = position

    def packed(self, seed: int) -> bytes:
        """The state, as `torch.get_rng_state` lays it out."""
        words, index = self._bits.state["state"]["key"], self._bits.state["state"]["pos"]
        spare = self._spare or 0.0, self._spare is not None
        return _STATE.pack(seed, _WORDS + 1 - index, 1, index, *words.tolist(), *spare)


def seeded(seed: int, is_cuda: bool) -> Stream:
    """As in PyTorch only a seed's low 32 bits count, and "cuda" does not repeat the host."""
    return Stream([seed % 2**32, 1] if is_cuda else seed % 2**32)


def unpacked(data: bytes) -> tuple[int, Stream] | None:
    """The seed and the stream of a state, or None if the bytes are not one."""
    if len(data) == _EARLIER_STATE:
        numbers = [int.from_bytes(data[n : n + 16], "little") for n in range(0, len(data), 16)]
        seed, place, step, has_half, half = numbers
        is_sound = seed < 2**64 and has_half <= 1 and half < 2**32
        return (seed, after_pcg(seed, place, step, has_half)) if is_sound else None
    if len(data) != _STATE.size:
        return None
    seed, left, is_seeded, _, *words, spare, has_spare = _STATE.unpack(data)
    if not (is_seeded and 1 <= left <= _WORDS + 1 and 0 < max(words) < 2**32):
        return None
    stream, twister = Stream(0), {"key": np.array(words, np.uint32), "pos": _WORDS + 1 - left}
    stream.position = {"bit_generator": "MT19937", "state": twister}, spare if has_spare else None
    return seed, stream


def after_pcg(seed: int, place: int, step: int, has_half: int) -> Stream:
    """The stream for a state that an earlier release stored. One that is unused is its seed's."""
    for jumps in (0, 1):
        if np.random.PCG64(seed).jumped(jumps).state["state"]["state"] == place:
            return seeded(seed, bool(jumps))
    return Stream(
        [n >> shift & 2**32 - 1 for n in (place, step + has_half) for shift in (0, 32, 64, 96)]
    )


def _in_chunks(
    count: int, dtype: np.dtype[Any], make: Callable[[int], Any], made: int | None = None
) -> NDArray[Any]:
    """An array of `count` values, of which `make` gives all, or the first `made`."""
    if made is None and 0 < count <= _CHUNK:
        return converted(make(count), dtype)
    out, end = np.empty(count, dtype), count if made is None else made
    for start in range(0, end, _CHUNK):
        size = min(_CHUNK, end - start)
        out[start : start + size] = converted(make(size), dtype)
    return out


def _after_swaps(targets: NDArray[Any]) -> NDArray[Any]:
    """What is left of 0, 1, 2, ... when each place `i` in turn is swapped with `targets[i] >= i`.

    Step `i` keeps what lies at its target: the target's own number, unless an earlier step had the
    same target. Then it is what that step moved away from its own place.
    """
    count, shift = len(targets), len(targets).bit_length()
    pairs = targets << shift | np.arange(count)
    pairs.sort()  # by target, and then by step
    found, steps = pairs >> shift, pairs & 2**shift - 1
    repeats = np.flatnonzero(found[1:] == found[:-1])
    # What a step moves away came from the last step that had its place as a target, and so on.
    source = np.arange(count)
    source[found] = steps  # of several assignments to one place, the last stays
    moved = source[steps[repeats]]
    pending = np.arange(len(moved))
    while len(pending):
        here = moved[pending]
        moved[pending] = earlier = source[here]
        pending = pending[earlier != here]
    targets[steps[repeats + 1]] = moved
    return targets
