"""A loader's workers. They take turns in the program's own process, and give PyTorch's batches.

PyTorch's workers are processes. So each one here has what a process would: its own copy of the data
set, and its own random streams in edutensor, numpy and `random`.
"""

from __future__ import annotations

import copy
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

import numpy as np

from edutensor.ops.sampling import Generator, default_generator
from edutensor.utils.data.dataset import Dataset

_STREAMS = (Generator, np.random.Generator, np.random.RandomState, random.Random)
_running: ContextVar[WorkerInfo | None] = ContextVar("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """In a worker: its `id`, `num_workers`, `seed` and copy of the `dataset`. Elsewhere None."""
    return _running.get()


class WorkerInfo:
    """One worker of a loader."""

    def __init__(
        self, id: int, num_workers: int, seed: int, dataset: Any, init: Callable[[int], None] | None
    ) -> None:
        self.id, self.num_workers, self.seed = id, num_workers, seed
        self.dataset = _Copier().of_dataset(dataset)
        self._streams = _streams()
        with self.turn():
            default_generator().manual_seed(seed)
            random.seed(seed)
            high, low = divmod(seed - id, 2**32)
            np.random.seed(np.random.SeedSequence([id, low, high, 0]).generate_state(4))
            if init is not None:
                init(id)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Inside the block, the global random streams are this worker's."""
        outer, token = _streams(), _running.set(self)
        try:
            _restore(*self._streams)
            yield
        finally:
            self._streams = _streams()
            _restore(*outer)
            _running.reset(token)


def _streams() -> tuple[Any, Any, Any]:
    return dict(vars(default_generator())), np.random.get_state(), random.getstate()


def _restore(ours: Any, numpys: Any, pythons: Any) -> None:
    vars(default_generator()).update(ours)
    np.random.set_state(numpys)
    random.setstate(pythons)


class _Copier:
    """Copies a data set, so that what a worker changes in it is not seen outside that worker.

    Tensors and files stay shared, as between processes. Too much data to copy is lent read-only.
    """

    def __init__(self) -> None:
        self.made: dict[int, Any] = {}
        self.bytes_left = 2**26

    def of_dataset(self, dataset: Any) -> Any:
        is_array = hasattr(dataset, "shape") or not hasattr(dataset, "__dict__")
        if is_array and not isinstance(dataset, Dataset):
            return self(dataset)
        own = self.made[id(dataset)] = copy.copy(dataset)
        if hasattr(kind := type(own), "__del__"):  # it would close the original's files
            own.__class__ = type(kind.__name__, (kind,), {"__del__": lambda _: None})
        vars(own).update({name: self(value) for name, value in vars(dataset).items()})
        return own

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        own: Any
        if id(value) in self.made:
            return self.made[id(value)]
        if isinstance(value, Dataset):
            return self.of_dataset(value)
        if kind is tuple:
            return tuple(map(self, value))
        if isinstance(value, list | dict):
            own = self.made[id(value)] = copy.copy(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                own[key] = self(item)
        elif kind is np.ndarray:
            self.bytes_left -= value.nbytes
            own = value.copy("K") if self.bytes_left >= 0 else np.broadcast_to(value, value.shape)
        elif isinstance(value, _STREAMS) and kind is not random.SystemRandom:
            own = copy.deepcopy(value)
        elif kind in (set, deque):
            own = copy.copy(value)
        else:
            return value
        return self.made.setdefault(id(value), own)


def in_turns(workers: list[WorkerInfo], batches: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    """One batch from each worker's `batches(dataset)`, round and round until all have run out."""
    waiting = deque((worker, batches(worker.dataset)) for worker in workers)
    while waiting:
        worker, own = waiting.popleft()
        with worker.turn():
            found = list(islice(own, 1))
        if found:
            waiting.append((worker, own))
            yield found.pop()
