"""`capture`: run a function eagerly until two calls agree, and from then on replay their program.

The rule is eager's result or a clear refusal, and never a stale number.
"""

from __future__ import annotations

import functools
import gc
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from edutensor.autograd import handlers
from edutensor.autograd.handlers import capturing
from edutensor.capturing import errors
from edutensor.capturing.buffers import plan_buffers
from edutensor.capturing.dead_launches import drop_dead_launches
from edutensor.capturing.fusion import fuse
from edutensor.capturing.outcome import Aftermath, Before, described, rebuilt
from edutensor.capturing.program import Launch, Program
from edutensor.capturing.replay import Replay, Workspace
from edutensor.capturing.signature import Signature, first_difference
from edutensor.capturing.tracer import Tracer
from edutensor.core.errors import Position

MOST_SIGNATURES = 16
Key = tuple[Any, ...]


class Trace(NamedTuple):
    program: Program
    outcome: Aftermath


def capture(function: Callable[..., Any]) -> Captured:
    """Make a function faster by replaying its kernels, fused and in planned memory.

    Call the result as you would the function. Its first calls run as usual, and once two agree,
    later ones with the same signature replay them. What a replay could not repeat is refused.
    """
    if not callable(function):
        raise TypeError(
            f"capture takes a function, not a {type(function).__name__}. Write capture(step), "
            "without calling step."
        )
    return Captured(function)


class Captured:
    """A function with the programs that have been captured from it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = (
            function,
            getattr(function, "__name__", type(function).__name__),
        )
        self._passes: Sequence[Callable[[Program], Program]] = (
            drop_dead_launches,
            fuse,
            plan_buffers,
        )
        self._names: set[str] = set()
        self._seen: dict[Key, Trace | str | None] = {}  # the last trace, or why it was of no use
        self._replays: dict[Key, tuple[Replay, Trace]] = {}
        self._space, self._lock = Workspace(), threading.RLock()
        self._latest: Trace | None = None
        self._misses, self._has_warned = 0, False
        self.replays = 0
        """How many calls have been replays."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Captured, (self._function,)

    def _watched_by_capture(self, signature: Signature) -> None:
        signature.visit(self._name, self._function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if capturing() or handlers.needs_every_op():  # these must see every op
            return self._function(*args, **kwargs)
        with self._lock:
            # In a list, so that whoever takes it out holds the only references to old gradients.
            found = [Signature(self._function, args, kwargs, self._names)]
            key = found[0].key()
            if entry := self._replays.get(key):
                return self._replay(*entry, found)
            self._space.release()  # an eager call needs that memory
            is_new = key not in self._seen
            if is_new:
                self._note_new(key)
            if self._has_warned and (is_new or isinstance(self._seen[key], str)):
                found.clear()
                return self._function(*args, **kwargs)
            returned, trace = self._trace(found, args, kwargs)
            self._learn(key, trace)
            return returned

    def _replay(self, replay: Replay, trace: Trace, found: list[Signature]) -> Any:
        tensors, holders = found[0].tensors, found[0].holders
        inputs = {
            n: (x, first) for x, (n, first) in found.pop().storages.items() if n in replay.inputs
        }
        for number, what, _ in trace.outcome.changes:
            if what == "grad":  # as `zero_grad` did, so that its block can take the new one
                tensors[number]._grad = None
        finish = functools.partial(rebuilt, trace.outcome, tensors, holders, name=self._name)
        returned = replay.run(inputs, self._space, finish)
        self._latest, self.replays = trace, self.replays + 1
        return returned

    def _trace(self, found: list[Signature], args: Any, kwargs: Any) -> tuple[Any, Trace | str]:
        """The eager result, and its trace or the reason why that cannot be replayed."""
        tracer, before, chance = Tracer(found[0].storages), Before(found[0]), _other_streams()
        shared = {n for x, (n, _) in found.pop().storages.items() if x._is_shared}
        try:
            handlers.push(tracer)
            with redirect_stdout(_NoPrinting(sys.stdout)):
                returned = self._function(*args, **kwargs)
        finally:
            handlers.remove(tracer)
        if _other_streams() != chance:
            raise errors.other_random_numbers(self._name)
        after = Signature(self._function, args, kwargs, self._names)
        if after.facts != before.facts:
            changed = first_difference(tuple(before.facts), tuple(after.facts))
            return returned, f"each call changes `{changed}`"
        if isinstance(outcome := described(returned, before, after, tracer, self._name), str):
            return returned, f"each call changes `{outcome}`"
        kept = [ref for number, ref in tracer.made.items() if number not in outcome.buffers]
        if any(ref() for ref in kept) and (gc.collect(), any(ref() for ref in kept))[1]:
            return returned, "it keeps a tensor where capture cannot see it"
        if len(shared) > 1 and any(out.buffer in shared for x in tracer.launches for out in x.outs):
            return returned, "it writes to memory that it shares with numpy"
        buffers = [
            x._replace(role="result") if n in outcome.buffers and x.role != "input" else x
            for n, x in enumerate(tracer.buffers)
        ]
        return returned, Trace(Program(tuple(buffers), tuple(tracer.launches)), outcome)

    def _note_new(self, key: Key) -> None:
        self._misses += 1
        if self._misses > MOST_SIGNATURES:
            changed = first_difference(next(reversed(self._seen)), key)
            self._warn(
                f"it has met more than {MOST_SIGNATURES} signatures, and the latest differs in "
                f"`{changed}`. Pass a changing number as a tensor, and pad batches to a few shapes"
            )
        self._seen[key] = None
        if len(self._seen) > MOST_SIGNATURES:
            del self._seen[next(iter(self._seen))]

    def _learn(self, key: Key, trace: Trace | str) -> None:
        earlier, self._seen[key] = self._seen[key], trace
        if isinstance(trace, str):
            if isinstance(earlier, str):
                self._warn(f"{trace}, which a replay would not do. Do that outside")
            return
        self._latest = trace
        if not isinstance(earlier, Trace):
            return
        if where := _first_unlike(earlier, trace, self._function):
            raise errors.differs(where)
        if len(self._replays) == MOST_SIGNATURES:
            del self._replays[next(iter(self._replays))]
        self._replays[key] = Replay(self._stages(trace)[-1], trace.outcome.buffers), trace
        self._seen[key] = None

    def _stages(self, trace: Trace) -> list[Program]:
        """The program as traced, and after each pass."""
        stages = [trace.program]
        for rewrite in self._passes:
            stages.append(rewrite(stages[-1]))
        return stages

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"{self._name} keeps running eagerly: {reason}."
            warnings.warn(message, errors.CaptureWarning, stacklevel=4)


def _first_unlike(a: Trace, b: Trace, function: Any) -> Position | None:
    def work(launch: Launch | None) -> object:
        return launch and (*launch[:3], repr(launch.inputs), repr(launch.settings))

    ours, theirs = (trace.program.launches for trace in (a, b))
    for one, other in zip((*ours, None), (*theirs, None), strict=False):
        if work(one) != work(other):
            return (other or one or theirs[-1]).line
    if repr(a.outcome[:2]) != repr(b.outcome[:2]):
        raise errors.other_result(getattr(function, "__name__", "this"))
    return None


def _other_streams() -> tuple[Any, ...]:
    random = sys.modules.get("random")
    numpys: Any = np.random.get_state()
    return random and random.getstate(), numpys[1].tobytes(), numpys[2:]


class _NoPrinting:
    """Stands in for the standard output while a call is traced. Other threads still get through."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        if capturing():
            raise errors.printing()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
