"""A data set says what example `i` is. A loader picks the order, and stacks the batches."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from edutensor import absent
from edutensor.arrays import dtypes
from edutensor.autograd.errors import describe
from edutensor.autograd.variable import is_tensor
from edutensor.datasets.examples import Examples
from edutensor.ops.errors import to_tensor
from edutensor.ops.host_data import DataError
from edutensor.ops.host_room import check_room, room_for
from edutensor.ops.joining import stack
from edutensor.ops.sampling import Generator, stream
from edutensor.tensors.core import Tensor

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "default_collate", "random_split"]

T = TypeVar("T", covariant=True)
_INDEX_BYTES = 40  # of a Python int in a list


class Dataset(Generic[T]):
    """The base of data sets. One of your own defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__(). Define one.")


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


def _by_example(dataset: Any) -> Any:
    """`Examples` is a pair, whose two items must not pass for two examples."""
    return TensorDataset(*dataset) if isinstance(dataset, Examples) else dataset


class Subset(Dataset[T]):
    """The examples of a data set at some indices."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int]) -> None:
        self.dataset: Dataset[T] = _by_example(dataset)
        self.indices = indices

    def __getitem__(self, index: Any) -> T:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def _shuffled(count: int, generator: Generator | None) -> list[int]:
    with room_for(count, _INDEX_BYTES):
        return list(stream(generator).permutation(count).tolist())


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deal the examples out at random, into parts of given lengths or fractions."""
    if not isinstance(lengths, Iterable):
        raise TypeError(f"lengths has an entry for each part, as in [0.8, 0.2], not {lengths!r}.")
    total, sizes = len(_by_example(dataset)), [int(n) for n in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for number in range(total - sum(sizes)):
            sizes[number % len(sizes)] += 1
    if sum(sizes) != total or min(lengths, default=0) < 0:
        raise ValueError(f"The lengths {list(lengths)} must add up to all {total} examples, or 1.")
    order = _shuffled(total, generator)
    ends = accumulate(sizes)
    return [Subset(dataset, order[end - n : end]) for n, end in zip(sizes, ends, strict=True)]


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack examples along a new first axis. Tuples and dicts are stacked part by part."""
    first = batch[0]
    if isinstance(first, Tensor | np.ndarray):
        shapes = {tuple(x.shape) for x in batch if isinstance(x, Tensor | np.ndarray)}
        if len(shapes) > 1:
            fix = "Pad them, in __getitem__ or in a collate_fn."
            if len(batch) == 2 and len({shape[:1] for shape in shapes}) == 1:
                fix = "If they are all inputs and all labels, give TensorDataset(inputs, labels)."
            raise DataError(
                f"The examples of a batch have the shapes {sorted(shapes)}, and must all be alike. "
                + fix
            )
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return Tensor(batch, dtypes.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(
            f"An example holds tensors, arrays, numbers or strings, not {describe(first)}. "
            "Convert it in __getitem__, or give the DataLoader a collate_fn."
        )
    if len(lengths := {len(example) for example in batch}) > 1:
        raise RuntimeError(
            f"The examples of a batch have the lengths {sorted(lengths)}, and must all be alike. "
            "Pad them, in __getitem__ or in a collate_fn."
        )
    parts = [default_collate(part) for part in zip(*batch, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else parts  # a named tuple stays one


class DataLoader(Generic[T]):
    """Loop over this for one epoch of batches. They are on the device where the data is."""

    def __init__(
        self,
        dataset: Dataset[T] | Sequence[T],
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[T]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        if isinstance(batch_size, Tensor | np.ndarray) and math.prod(batch_size.shape) > 1:
            raise DataError(
                "DataLoader takes one data set, and then the batch size. Pair the tensors up: "
                "DataLoader(TensorDataset(inputs, labels), batch_size)."
            )
        if isinstance(batch_size, bool) or not hasattr(batch_size, "__index__") or batch_size < 1:
            raise ValueError(f"batch_size is a whole number above 0, not {batch_size!r}.")
        if num_workers or pin_memory:
            raise ValueError(
                "num_workers and pin_memory are not supported: batches are made in your own "
                "process, from ordinary memory. Leave both out."
            )
        if shuffle and sampler is not None:
            raise ValueError("A sampler decides the order by itself. Leave shuffle out.")
        if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
            is_stream = isinstance(dataset, Iterable)
            raise TypeError(
                f"{type(dataset).__name__} needs __len__ and __getitem__ to be loaded. "
                + ("Collect its examples first, with list(...)." if is_stream else "Define both.")
            )
        self.dataset = _by_example(dataset)
        self.batch_size, self.drop_last = operator.index(batch_size), drop_last
        self.collate_fn, self.generator = collate_fn or default_collate, generator
        self._shuffle, self._sampler = shuffle, sampler

    def __len__(self) -> int:
        examples = len(self.dataset if self._sampler is None else self._sampler)  # type: ignore[arg-type]
        return (examples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[Any]:
        order = iter(range(len(self.dataset)) if self._sampler is None else self._sampler)
        if self._shuffle:
            order = iter(_shuffled(len(self.dataset), self.generator))
        check_room(min(self.batch_size, len(self.dataset)), _INDEX_BYTES)
        while indices := list(islice(order, self.batch_size)):
            if len(indices) == self.batch_size or not self.drop_last:
                yield self._batch(indices)

    def _batch(self, indices: list[int]) -> Any:
        dataset = self.dataset
        while type(dataset).__getitem__ is Subset.__getitem__:
            dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
        is_plain = type(dataset).__getitem__ is TensorDataset.__getitem__
        if is_plain and self.collate_fn is default_collate:  # one gather, not one copy an example
            rows = [i.tolist() if hasattr(i, "tolist") else i for i in indices]
            if set(map(type, rows)) == {int}:  # a bool or a list does not mean one row
                return list(dataset[np.array(rows)])
        return self.collate_fn([dataset[i] for i in indices])


if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("utils.data", name, __all__)
