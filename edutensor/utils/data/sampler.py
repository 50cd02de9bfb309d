"""A sampler gives the indices of one epoch, in the order in which a loader will take them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

from edutensor.core import dtypes
from edutensor.ops.factories import tensor
from edutensor.ops.host_room import room_for
from edutensor.ops.sampling import Generator, stream

T = TypeVar("T", covariant=True)
INDEX_BYTES = 40  # of a Python int in a list


def shuffled(count: int, generator: Generator | None) -> list[int]:
    with room_for(count, INDEX_BYTES):
        return list(stream(generator).permutation(count).tolist())


def new_seed(generator: Generator | None) -> int:
    return int(stream(generator).integers(1, 0, 2**63)[0])


def check_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{name} is a whole number above 0, not {value!r}.")


class Sampler(Generic[T]):
    """The base of samplers. One of your own defines `__iter__`, and `__len__` if it can."""

    def __init__(self, *data_source: Sized | None) -> None:
        """Programs for an older PyTorch pass their data, which is not used."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__(). Define one.")


class SequentialSampler(Sampler[int]):
    """All the indices, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """All the indices in a random order, or `num_samples` of them. They are drawn as needed."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if num_samples is not None:
            check_count("num_samples", num_samples)
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples

    @property
    def num_samples(self) -> int:
        """The number of indices in an epoch."""
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        count, left = len(self.data_source), self.num_samples
        if left and not count:
            raise ValueError("The data set is empty, so nothing can be drawn from it.")
        own = self.generator or Generator().manual_seed(new_seed(None))
        if self.replacement:
            for start in range(0, left, 32):
                yield from stream(own).integers(min(left - start, 32), 0, count).tolist()
        elif count:
            for _ in range(left // count):
                yield from shuffled(count, own)
            # PyTorch shuffles once more even if it needs none of that, and a generator shows it.
            if left % count or self.generator:
                yield from shuffled(count, own)[: left % count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """Some indices, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[n] for n in shuffled(len(self.indices), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices that are drawn in proportion to their weights: one weight for each example."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        check_count("num_samples", num_samples)
        self.weights = tensor(weights, dtype=dtypes.float64, device="cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"weights is a vector, not of shape {tuple(self.weights.shape)}.")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(
            self.num_samples, self.replacement, generator=self.generator
        )
        return iter(list(drawn.tolist()))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        check_count("batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        order = iter(self.sampler)
        while indices := list(islice(order, self.batch_size)):
            if len(indices) == self.batch_size or not self.drop_last:
                yield indices

    def __len__(self) -> int:
        count = len(self.sampler)  # type: ignore[arg-type]
        return (count + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
