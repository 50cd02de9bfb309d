"""Records one training step of a program that knows nothing of recording.

A step ends when an optimizer has stepped, or in a program that uses none of ours, when backward
has run. With several optimizers, as in a GAN, a step is one turn of each.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

from edutensor import optimizer_state
from edutensor.core import backward
from edutensor.optim import Optimizer
from edutensor.recording.core import Recording, record


class StepWatch:
    """Counts steps from 1, and calls `deliver` with the `wanted` one as soon as that ends."""

    def __init__(self, wanted: int, deliver: Callable[[Recording], None]) -> None:
        self._wanted, self._deliver, self.running = wanted, deliver, ExitStack()
        self.steps, self.is_done = 0, False
        self._seen: WeakSet[Any] = WeakSet()
        self._turns: WeakSet[Any] = WeakSet()  # of the step that is running
        self._closer: WeakSet[Any] = WeakSet()  # the one whose turn ended the latest step
        self._was_new = False

    def reached(self, boundary: object) -> None:
        """An optimizer, or else the module `backward`, has had a turn."""
        if self.is_done:
            return
        is_new = boundary not in self._seen
        joins, self._was_new = is_new and self._was_new, is_new
        self._seen.add(boundary)
        if is_new or boundary in self._closer or boundary in self._turns:
            self.steps += not joins  # the first turns of several optimizers are one step
            self._closer, self._turns = WeakSet([boundary]), WeakSet()
            self.between_steps()
        else:
            self._turns.add(boundary)

    def between_steps(self) -> None:
        self.running.close()
        if self.steps == self._wanted:
            self.is_done = True
            self._deliver(vars(self).pop("_recording"))
        elif self.steps == self._wanted - 1:
            self._recording = self.running.enter_context(record())

    def after_backward(self) -> None:
        if all(type(each).step is not Optimizer.step for each in optimizer_state.optimizers()):
            self.reached(backward)


def _followed_by(function: Callable[..., Any], then: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        then(*args)
        return result

    return call


@contextmanager
def watching(watch: StepWatch) -> Iterator[None]:
    """Tell the watch of each turn that the block's optimizers and backward passes take."""
    step = _followed_by(Optimizer.step, lambda optimizer, *_: watch.reached(optimizer))
    walk = _followed_by(backward.backward, lambda *_: watch.after_backward())
    with (
        patch.object(Optimizer, "step", step),
        patch.object(backward, "backward", walk),
        watch.running,
    ):
        watch.between_steps()
        yield
