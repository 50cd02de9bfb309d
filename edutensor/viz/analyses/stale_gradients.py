"""Finds a forgotten `zero_grad`: an optimizer applies a gradient that it has applied before.

Adding to `.grad` is no fault in itself. Accumulation does it between two steps, and a GAN adds to
its discriminator's old gradients, but clears them before they are used.
"""

from typing import NamedTuple

from edutensor.recording.log import Event, Log, Source

_RESCALING = ("step", "unscale_", "clip_grad_norm_", "clip_grad_value_")


class StaleGradient(NamedTuple):
    name: str
    """The parameter's."""
    event: int
    """The kernel with which backward added to it."""
    step: Source


def stale_gradient(log: Log) -> StaleGradient | None:
    """The first `.grad` that one line's step reads, backward adds to, and that step reads again."""
    names = {log.tensors[g].storage: log.tensors[t].name for x in log.passes for t, g in x.stored}
    names.pop(None, None)
    applied: dict[int | None, Event] = {}
    added: dict[int | None, int] = {}
    for index, event in enumerate(log.events if log.passes[1:] else ()):
        read = [x.storage for x in event.reads if x.storage in names]
        for storage in read if event.function == "step" else ():
            if added.get(storage) and applied[storage].source == event.source:
                return StaleGradient(names[storage], added[storage], event.source)
            applied[storage], added[storage] = event, 0
        if event.writes and (storage := event.writes.storage) in applied:
            if storage in read and event.function == "backward":
                added[storage] = added[storage] or index
            elif storage not in read or event.function not in _RESCALING:
                del applied[storage], added[storage]
    return None
