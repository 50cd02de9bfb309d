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
        self.wanted, self._deliver, self.running = wanted, deliver, ExitStack()
        self.steps, self.is_done = 0, False
        self._seen: WeakSet[Any] = WeakSet()
        self._turns: WeakSet[Any] = WeakSet()  # of the step that is running
        self._closer: WeakSet[Any] = WeakSet()  # the one whose turn ended the latest step
        self._was_new = False
        self._to_first_turn = ExitStack()
        self._recordings: list[Recording] = []  # of the wanted step: all, and up to its first turn

    def reached(self, boundary: object) -> None:
        """An optimizer, or else the module `backward`, has had a turn."""
        if self.is_done:
            return
        is_new = boundary not in self._seen
        joins, self._was_new = is_new and self._was_new, is_new
        self._seen.add(boundary)
        if self.steps == self.wanted and not joins:  # the other optimizers had no part in it
            self.between_steps()
        elif is_new or boundary in self._closer or boundary in self._turns:
            self.steps += not joins  # the first turns of several optimizers are one step
            self._closer, self._turns = WeakSet([boundary]), WeakSet()
            if self.steps == self.wanted and is_new and self._awaits_others(joins):
                return
            self.between_steps()
        else:
            self._turns.add(boundary)

    def _awaits_others(self, joins: bool) -> bool:
        """After an optimizer's first turn in the wanted step, whether another may still join."""
        self._to_first_turn.close()
        if joins:
            del self._recordings[1:]
        may_run_on = joins or len(self._recordings) > 1
        return may_run_on and any(each not in self._seen for each in _stepping_optimizers())

    def between_steps(self) -> None:
        """Only the next turn tells whether an optimizer's first was a whole step. So a step that
        may be a loop's first is recorded twice, and one recording runs on past that turn."""
        self.running.close()
        if self.steps == self.wanted:
            self.is_done, recording = True, self._recordings[-1]
            self._recordings = []
            self._deliver(recording)
        elif self.steps == self.wanted - 1:
            self._recordings = [self.running.enter_context(record())]
            if not self._was_new:
                self.running.enter_context(self._to_first_turn)
                self._recordings.append(self._to_first_turn.enter_context(record()))

    def after_backward(self) -> None:
        if not _stepping_optimizers():
            self.reached(backward)


def _stepping_optimizers() -> list[Any]:
    return [each for each in optimizer_state.optimizers() if type(each).step is Optimizer.step]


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
        try:
            yield
        finally:
            if not watch.is_done and watch.steps == watch.wanted:
                watch.between_steps()
