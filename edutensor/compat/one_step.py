"""Records one training step of a program that knows nothing of recording.

A step ends when an optimizer has stepped, or in a program that uses none of ours, when backward
has run. The first step is left out, because it also makes the optimizer's state. With several
optimizers, as in a GAN, the recording starts after the last has had its first turn.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from edutensor import optimizer_state
from edutensor.core import backward
from edutensor.optim import Optimizer
from edutensor.recording.core import Recording, record


class _StepWatch:
    def __init__(self, deliver: Callable[[Recording], None]) -> None:
        self._deliver, self.running = deliver, ExitStack()
        self._seen: list[object] = []
        self.recording: Recording | None = None
        self.is_done = False

    def reached(self, boundary: object) -> None:
        if self.is_done:
            return
        if self.recording and boundary is self._seen[-1]:
            self.running.close()
            self.is_done = True
            self._seen.clear()
            self._deliver(self.recording)
        elif not any(boundary is each for each in self._seen):
            self.running.close()
            self._seen.append(boundary)
            self.recording = self.running.enter_context(record())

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
def recording_one_step(deliver: Callable[[Recording], None]) -> Iterator[None]:
    """Call `deliver` with the second training step that the block runs, as soon as that ends."""
    watch = _StepWatch(deliver)
    step = _followed_by(Optimizer.step, lambda optimizer, *_: watch.reached(optimizer))
    walk = _followed_by(backward.backward, lambda *_: watch.after_backward())
    with (
        patch.object(Optimizer, "step", step),
        patch.object(backward, "backward", walk),
        watch.running,
    ):
        yield
