"""Finds the gradients that were too small for float16.

A recorded cast shows which values became zero. A float16 kernel does not, but what it gives does:
below its smallest normal number, float16 loses digits until only 0 is left.
"""

import math
from collections.abc import Iterator

from edutensor.recording.log import BackwardPass, Event, Log, TensorInfo
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.storage_labels import uncast
from edutensor.viz.captions.tensor_facts import not_finite

_SMALLEST_NORMAL = 2.0**-14
_LARGE = 1.0  # beside a gradient as large as this, what became zero was negligible


def is_scaled(log: Log, walk: BackwardPass) -> bool:
    """Whether a pass starts from a loss that a `GradScaler` has scaled."""
    makers = (log.tensors[seed.target].maker for seed in walk.seeds)
    return any(maker is not None and log.events[maker].function == "scale" for maker in makers)


def underflows(log: Log, walk: BackwardPass) -> Iterator[tuple[str, str]]:
    """For one backward pass: what each finding is about, and the finding."""
    events, is_evident = log.events[walk.start : walk.stop], False
    for cast in events:
        if cast.sample and cast.sample.vanished and (target := _small_target(log, cast)):
            is_evident, sample = True, cast.sample
            name = target.name or "a tensor"
            first = "the first " * (sample.examined < math.prod(target.shape))
            lost = f"{sample.vanished:,} of {first}{sample.examined:,} values"
            yield name, f"turns {lost} in the gradient of {name} into 0."
    faded = {}
    for sent in (sent for event in events for sent in event.contributions):
        gradient = log.tensors[sent.gradient]
        if gradient.dtype == "float16" and _largest(gradient) < _SMALLEST_NORMAL:
            is_evident |= _largest(gradient) > 0  # a gradient of only zeros may be the true one
            target = uncast(log, log.tensors[sent.target])
            if target.maker is None and target.name and (share := _zeros(gradient)):
                faded[target.name] = share
    if is_evident and faded:
        worst = sorted(faded, key=lambda name: -faded[name])
        names = [f"{name} ({math.ceil(100 * faded[name])}%)" for name in worst]
        yield "", f"leaves zeros in .grad of {listed(names, 3)}."


def _small_target(log: Log, cast: Event) -> TensorInfo | None:
    """The tensor whose gradient a cast to float16 has made, if scaling it up would have helped."""
    derivative = None if cast.parent is None else log.events[cast.parent]
    for sent in derivative.contributions if derivative and cast.writes else ():
        gradient = log.tensors[sent.gradient]
        if cast.writes and (gradient.storage, gradient.dtype) == (cast.writes.storage, "float16"):
            return log.tensors[sent.target] if _largest(gradient) < _LARGE else None
    return None


def _largest(x: TensorInfo) -> float:
    """Infinite if the values are not known."""
    ends = (x.statistics.low, x.statistics.high) if x.statistics else x.values
    return max(map(abs, ends)) if ends and not not_finite(x) else math.inf


def _zeros(x: TensorInfo) -> float:
    zeros = x.statistics.zeros if x.statistics else (x.values or ()).count(0)
    return zeros / math.prod(x.shape)
