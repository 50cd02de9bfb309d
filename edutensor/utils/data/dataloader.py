"""A loader takes examples in a sampler's order, and stacks them into batches."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from edutensor.core import dtypes
from edutensor.core.errors import describe
from edutensor.core.events import intercept
from edutensor.nn.mistakes import refuse_overrides
from edutensor.ops import Tensor
from edutensor.ops.factories import tensor
from edutensor.ops.host_data import DataError
from edutensor.ops.host_room import check_room
from edutensor.ops.host_steps import on_host
from edutensor.ops.joining import stack
from edutensor.ops.sampling import CAUSE, Generator
from edutensor.utils.data.dataset import (
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    by_example,
    examples_at,
)
from edutensor.utils.data.sampler import (
    INDEX_BYTES,
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    check_count,
    new_seed,
)
from edutensor.utils.data.workers import WorkerInfo, in_turns
from edutensor.utils.data.workers import get_worker_info as get_worker_info

T = TypeVar("T", covariant=True)
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")
_END = object()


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
        return tensor(batch, dtype=dtypes.float64 if isinstance(first, float) else None)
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


def _unbatched(example: Any) -> Any:
    """For `batch_size=None`: the example as it is, with its arrays as tensors."""
    if type(example) in (list, tuple):
        return list(map(_unbatched, example))
    if isinstance(example, Mapping):
        return {key: _unbatched(value) for key, value in example.items()}
    return default_collate([example])[0] if isinstance(example, np.ndarray) else example


class DataLoader(Generic[T]):
    """Loop over this for one epoch of batches. They are on the device where the data is.

    Workers take turns in your own process, so they save no time.
    """

    _batch_sampler: Iterable[list[int]] | None = None  # an older pickle lacks these
    worker_init_fn: Callable[[int], None] | None = None
    num_workers, persistent_workers = 0, False
    _workers: list[WorkerInfo] | None = None

    def __init__(
        self,
        dataset: Dataset[T] | Sequence[T],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[T]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_dataset(dataset, batch_size)
        if num_workers < 0:
            raise ValueError(f"num_workers is 0 or more, not {num_workers}.")
        if shuffle and sampler is not None:
            raise ValueError("A sampler decides the order by itself. Leave shuffle out.")
        is_ordered = shuffle or sampler is not None
        if batch_sampler is not None and (is_ordered or batch_size != 1 or drop_last):
            raise ValueError(
                "A batch_sampler makes the batches by itself. Leave out batch_size, shuffle, "
                "sampler and drop_last."
            )
        if isinstance(dataset, IterableDataset) and (is_ordered or batch_sampler is not None):
            raise ValueError(
                "An IterableDataset has its own order. Leave shuffle and samplers out."
            )
        if batch_size is not None:
            check_count("batch_size", batch_size)
        self.dataset = by_example(dataset)
        self.batch_size: Any = None if batch_size is None else operator.index(batch_size)
        self.drop_last, self.generator = drop_last, generator
        self.collate_fn = collate_fn or (default_collate if batch_size else _unbatched)
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        self._shuffle, self._sampler, self._batch_sampler = shuffle, sampler, batch_sampler

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_shuffle" in vars(self):
            raise ValueError(f"A DataLoader's {name} is fixed when it is made. Make a new loader.")
        super().__setattr__(name, value)

    @cached_property
    def sampler(self) -> Any:
        """What gives the indices of an epoch."""
        if self._shuffle:
            return RandomSampler(self.dataset, generator=self.generator)
        return SequentialSampler(self.dataset) if self._sampler is None else self._sampler

    @cached_property
    def batch_sampler(self) -> Any:
        """What gives the indices of each batch."""
        if self._batch_sampler is not None:
            return self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return len(self.batch_sampler if self.batch_size else self.sampler)

    def __iter__(self) -> Iterator[Any]:
        refuse_overrides(self, "_get_iterator _index_sampler _auto_collation")
        return self._epoch(self._workers or self._started_workers())

    def _epoch(self, workers: list[WorkerInfo]) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            batches = self._streamed
            yield from in_turns(workers, batches) if workers else batches(self.dataset)
            return
        if self.batch_size:
            check_room(min(self.batch_size, len(self.dataset)), INDEX_BYTES)
        for number, indices in enumerate(self.batch_sampler if self.batch_size else self.sampler):
            worker = workers[number % len(workers)] if workers else None
            with worker.turn() if worker else nullcontext():
                fetch = partial(self._batch, worker.dataset if worker else self.dataset, indices)
                made = [intercept("fetch", fetch, self)]
            yield made.pop()  # no name here keeps a batch alive

    def _started_workers(self) -> list[WorkerInfo]:
        # As in PyTorch, their seed is drawn even if there are none.
        count, seed = self.num_workers, on_host(partial(new_seed, self.generator), CAUSE)
        workers = [
            WorkerInfo(n, count, seed + n, self.dataset, self.worker_init_fn) for n in range(count)
        ]
        if self.persistent_workers:
            self._workers = workers
        return workers

    def _streamed(self, dataset: Any) -> Iterator[Any]:
        size = self.batch_size
        groups = BatchSampler(dataset, size, self.drop_last) if size else dataset
        fetch = partial(next, map(self.collate_fn, groups), _END)
        while (made := [intercept("fetch", fetch, self)])[0] is not _END:
            yield made.pop()

    def _batch(self, dataset: Any, indices: Any) -> Any:
        if self.batch_size is None:
            return self.collate_fn(dataset[indices])
        while _fetches_as(dataset, Subset):
            dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
        if _fetches_as(dataset, TensorDataset) and self.collate_fn is default_collate:
            rows = [i.tolist() if hasattr(i, "tolist") else i for i in indices]
            if set(map(type, rows)) == {int}:  # a bool or a list does not mean one row
                return list(dataset[np.array(rows)])  # one gather, not one copy an example
        return self.collate_fn(examples_at(dataset, indices))


def _fetches_as(dataset: object, kind: type) -> bool:
    """Whether a data set is of this kind, and fetches its examples with that kind's own code."""
    names = ("__getitem__", "__getitems__")
    return all(getattr(type(dataset), name, None) is getattr(kind, name, None) for name in names)


def _check_dataset(dataset: object, batch_size: object) -> None:
    if isinstance(batch_size, Tensor | np.ndarray) and math.prod(batch_size.shape) > 1:
        raise DataError(
            "DataLoader takes one data set, and then the batch size. Pair the tensors up: "
            "DataLoader(TensorDataset(inputs, labels), batch_size)."
        )
    is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_indexed and not isinstance(dataset, IterableDataset):
        is_stream = isinstance(dataset, Iterable)
        raise TypeError(
            f"{type(dataset).__name__} needs __len__ and __getitem__ to be loaded. "
            + ("Collect its examples first, with list(...)." if is_stream else "Define both.")
        )
