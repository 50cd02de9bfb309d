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

from edutensor.ops.sampling import default_generator
from edutensor.utils.data.dataset import Dataset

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
        self.dataset = _own_copy(dataset, {})
        self._streams = _streams()
        with self.turn():
            default_generator().manual_seed(seed)
            random.seed(seed)
            np.random.seed(divmod(seed, 2**32))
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


def _own_copy(dataset: Any, made: dict[int, Any]) -> Any:
    """The data set, those inside it and their containers are copied. The examples are shared."""
    if id(dataset) in made:
        return made[id(dataset)]
    if not hasattr(dataset, "__dict__") or hasattr(dataset, "shape"):
        return dataset
    own = made[id(dataset)] = copy.copy(dataset)
    for name, value in list(vars(own).items()):
        if isinstance(value, Dataset):
            vars(own)[name] = _own_copy(value, made)
        elif type(value) is list and value and isinstance(value[0], Dataset):
            vars(own)[name] = [_own_copy(part, made) for part in value]
        elif isinstance(value, list | dict | set | deque):
            vars(own)[name] = copy.copy(value)
    return own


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
