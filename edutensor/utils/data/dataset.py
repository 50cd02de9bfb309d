"""A data set says what example `i` is."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Generic, TypeVar

from edutensor.core.errors import describe, to_tensor
from edutensor.datasets.examples import Examples
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.sampling import Generator
from edutensor.utils.data.sampler import shuffled

T = TypeVar("T", covariant=True)


class Dataset(Generic[T]):
    """The base of data sets. One of your own defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__(). Define one.")

    def __add__(self, other: Dataset[T]) -> ConcatDataset[T]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T]):
    """The base of data sets that can only be read in order. One of your own defines `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__(). Define one.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example `i` is row `i` of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        for x in tensors:
            if not isinstance(x, Tensor):
                fix = to_tensor(x)
                if len(tensors) == 1 and isinstance(x, list | tuple) and any(map(is_tensor, x)):
                    fix = "Unpack it, as in TensorDataset(*tensors), or stack(...) its examples."
                raise TypeError(f"TensorDataset takes tensors, not {describe(x)}. {fix}")
            if not x.ndim:
                raise TypeError("A 0-d tensor has no rows. Give one value for each example.")
        if len({len(x) for x in tensors}) != 1:
            raise _SizeError(
                f"Size mismatch between tensors: they have {[len(x) for x in tensors]} rows, but "
                "each needs one row for each example. Put the examples along the first axis."
            )
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class _SizeError(ValueError, AssertionError):
    """PyTorch checks the sizes with an assertion."""


def by_example(dataset: Any) -> Any:
    """`Examples` is a pair, whose two items must not pass for two examples."""
    return TensorDataset(*dataset) if isinstance(dataset, Examples) else dataset


def examples_at(dataset: Any, indices: list[int]) -> Any:
    """A data set that defines `__getitems__` fetches a whole batch's examples at once."""
    together = getattr(dataset, "__getitems__", None)
    return together(indices) if together else [dataset[i] for i in indices]


class Subset(Dataset[T]):
    """The examples of a data set at some indices."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int]) -> None:
        self.dataset: Dataset[T] = by_example(dataset)
        self.indices = indices

    def __getitem__(self, index: Any) -> T:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[i] for i in indices]
        return examples_at(self.dataset, [self.indices[i] for i in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[T]):
    """The examples of several data sets, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets: list[Any] = list(map(by_example, datasets))
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each data set ends."""
        return list(accumulate(map(len, sequence)))

    def __getitem__(self, index: int) -> Any:
        place = range(ConcatDataset.__len__(self))[index]
        number = bisect_right(self.cumulative_sizes, place)
        return self.datasets[number][place - (self.cumulative_sizes[number - 1] if number else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1] if self.datasets else 0


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deal the examples out at random, into parts of given lengths or fractions."""
    if not isinstance(lengths, Iterable):
        raise TypeError(f"lengths has an entry for each part, as in [0.8, 0.2], not {lengths!r}.")
    total, sizes = len(by_example(dataset)), [int(n) for n in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for number in range(total - sum(sizes)):
            sizes[number % len(sizes)] += 1
    if sum(sizes) != total or min(lengths, default=0) < 0:
        raise ValueError(f"The lengths {list(lengths)} must add up to all {total} examples, or 1.")
    order = shuffled(total, generator)
    ends = accumulate(sizes)
    return [Subset(dataset, order[end - n : end]) for n, end in zip(sizes, ends, strict=True)]
