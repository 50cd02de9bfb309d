"""`capture`: run a function eagerly twice for each signature, and from then on replay its program.

Only a closed step is replayed: one whose signature holds all that it can read, and that changes
nothing but tensors. Any other step runs eagerly, so no number is ever stale.
"""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from types import MethodType
from typing import Any, NamedTuple

from edutensor.autograd import handlers
from edutensor.autograd.handlers import capturing
from edutensor.capturing import errors
from edutensor.capturing.buffers import plan_buffers
from edutensor.capturing.dead_launches import drop_dead_launches
from edutensor.capturing.fusion import fuse
from edutensor.capturing.mentions import Mentions
from edutensor.capturing.outcome import Aftermath, Before, described, rebuilt
from edutensor.capturing.program import Program
from edutensor.capturing.replay import Replay, Workspace
from edutensor.capturing.signature import Signature, first_difference
from edutensor.capturing.tracer import Tracer
from edutensor.capturing.watch import Watch
from edutensor.core.events import notify
from edutensor.ops import autocasting
from edutensor.ops.errors import warn
from edutensor.ops.sharing import may_be_same_memory

MOST_SIGNATURES = 16
Key = tuple[Any, ...]


class Trace(NamedTuple):
    program: Program
    outcome: Aftermath


def capture(function: Callable[..., Any]) -> Captured:
    """Make a function faster by replaying its kernels, fused and in planned memory.

    Call the result as you would the function. The first two calls with a signature run as usual,
    and later ones are replays. What a replay could not repeat stays eager, or is refused.
    """
    if not callable(function):
        raise TypeError(
            f"capture takes a function, not a {type(function).__name__}. Write capture(step), "
            "without calling step."
        )
    return Captured(function)


class Captured:
    """A function with the programs that have been captured from it."""

    def __init__(self, function: Callable[..., Any], is_strict: bool = True) -> None:
        functools.update_wrapper(self, function, updated=())
        self._is_strict = is_strict  # if not, it neither refuses nor warns
        self._function, self._name = (
            function,
            getattr(function, "__name__", type(function).__name__),
        )
        self._passes: Sequence[Callable[[Program], Program]] = (
            drop_dead_launches,
            fuse,
            plan_buffers,
        )
        self._mentions, self._has_relearned = Mentions(function), False
        self._seen: dict[Key, str | bool] = {}  # whether it has a good trace, or why not
        self._replays: dict[Key, tuple[Replay, Trace]] = {}
        self._space, self._lock = Workspace(), threading.RLock()
        self._latest: Trace | None = None
        self._failure = ""  # why the latest trace was of no use
        self._misses, self._has_warned = 0, False
        self.replays = 0
        """How many calls have been replays."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Captured, (self._function, self._is_strict)

    def _watched_by_capture(self, signature: Signature) -> None:
        signature.visit(self._name, self._function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if capturing() or handlers.needs_every_op():  # these must see every op
            return self._function(*args, **kwargs)
        with self._lock:
            # In a list, so that whoever takes it out holds the only references to old gradients.
            found = self._search(args, kwargs)
            key = found[0].key() if found else None
            if key and (entry := self._replays.get(key)):
                return self._replay(*entry, found)
            self._space.release()  # an eager call needs that memory
            if key and self._is_worth_tracing(key):
                return self._trace(key, found, args, kwargs)
            del found, key
        return self._function(*args, **kwargs)

    def _signature(self, args: Any, kwargs: Any) -> Signature:
        return Signature(self._function, args, kwargs, self._mentions)

    def _search(self, args: Any, kwargs: Any) -> list[Signature]:
        """The signature, or nothing if the step is not closed."""
        try:
            return [self._signature(args, kwargs)]
        except errors.NotClosed as error:
            reason = str(error)
        if self._has_relearned:
            self._warn(self._failure or reason)  # which was found nearer to the cause
            return []
        # The cause may be in code that ran only once, to set something up. So start afresh.
        self._mentions, self._has_relearned = Mentions(self._function), True
        self._seen, self._replays, self._failure = {}, {}, ""
        return self._search(args, kwargs)

    def _replay(self, replay: Replay, trace: Trace, found: list[Signature]) -> Any:
        tensors, holders = found[0].tensors, found[0].holders
        notify("reached", found[0].objects)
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

    def _is_worth_tracing(self, key: Key) -> bool:
        if key in self._seen:
            return not self._has_warned or not isinstance(self._seen[key], str)
        self._misses += 1
        if self._misses > MOST_SIGNATURES and self._seen:
            changed = first_difference(next(reversed(self._seen)), key)
            self._warn(
                self._failure
                or f"it has met more than {MOST_SIGNATURES} signatures, and the latest differs in "
                f"`{changed}`. Pass a changing number as a tensor, and pad batches to a few shapes"
            )
        _put(self._seen, key, False)
        return not self._has_warned

    def _trace(self, key: Key, found: list[Signature], args: Any, kwargs: Any) -> Any:
        """Run the step eagerly, and compile it if that is the second good trace of a signature."""
        tracer = Tracer(found[0].storages, self._is_strict)
        before, objects = Before(found[0]), found[0].objects
        watch = Watch(found[0].optimizers, lambda: tracer._in_host_step)
        shared = _shared_inputs(found.pop())
        try:
            handlers.push(tracer)
            own_casts = autocasting.restored(autocasting.settings())  # a program casts for itself
            with own_casts, redirect_stdout(_NoPrinting(sys.stdout, watch, tracer)):
                returned = watch.run(self._function, args, kwargs)
        finally:
            handlers.remove(tracer)
        better_key, last_key = None, key
        try:
            after = self._signature(args, kwargs)
            last_key = after.key()
            better_key = self._learn(watch, last_key, args, kwargs)
            watch.check(self._mentions)
            trace = (
                tracer.refused
                or self._python_change(before, objects, after)
                or self._program(returned, tracer, before, after, shared)
            )
        except errors.NotClosed as error:
            trace = str(error)
        self._failure = trace if isinstance(trace, str) else ""
        self._latest = trace if isinstance(trace, Trace) else self._latest
        if better_key:  # the search had missed something, so this trace must not be replayed
            if last_key == key:
                _put(self._seen, better_key, True)
        elif isinstance(trace, str):
            if self._seen.get(key) == trace:  # once may be a first call that sets something up
                self._warn(trace)
            _put(self._seen, key, trace)
            _put(self._seen, last_key, self._seen.get(last_key) or trace)
        elif self._seen.get(key) is True:
            replay = Replay(self._stages(trace)[-1], trace.outcome.buffers)
            _put(self._replays, key, (replay, trace))
        else:
            _put(self._seen, key, True)
        return returned

    def _learn(self, watch: Watch, old_key: Key, args: Any, kwargs: Any) -> Key | None:
        """Take note of the code that ran. If the search now finds more, give the new key."""
        mentions, extent = self._mentions, self._mentions.extent()
        if watch.ran <= mentions.ran and watch.asked <= mentions.asked:
            return None
        mentions.ran |= watch.ran
        mentions.asked |= watch.asked
        mentions.kinds.clear()
        key = self._signature(args, kwargs).key()
        return key if (key, mentions.extent()) != (old_key, extent) else None

    def _python_change(self, before: Before, objects: list[Any], after: Signature) -> str | None:
        """What the call changed, even by putting an equal object in the place of another."""
        if after.facts != before.facts:
            return self._changes(first_difference(before.facts, after.facts))
        pairs = zip(objects, after.objects, strict=True)
        return next((self._changes(name) for (name, a), (_, b) in pairs if a is not b), None)

    def _program(
        self, returned: Any, tracer: Tracer, before: Before, after: Signature, shared: set[int]
    ) -> Trace | str:
        """The trace of a call, or the reason why it cannot be replayed."""
        if isinstance(outcome := described(returned, before, after, tracer, self._name), str):
            return self._changes(outcome)
        if tracer.unseen:
            raise errors.NotClosed("a tensor that the search did not find", tracer.unseen)
        kept = [ref for number, ref in tracer.made.items() if number not in outcome.buffers]
        if any(ref() for ref in kept) and (gc.collect(), any(ref() for ref in kept))[1]:
            return "it keeps a tensor where capture cannot see it. Return that tensor instead"
        if any(out.buffer in shared for x in tracer.launches for out in x.outs):
            return (
                "it writes to memory that it shares with numpy, or may share with a tensor from "
                "from_blob or from_dlpack. Give it a clone of the shared tensor"
            )
        buffers = [
            x._replace(role="result") if n in outcome.buffers and x.role != "input" else x
            for n, x in enumerate(tracer.buffers)
        ]
        return Trace(Program(tuple(buffers), tuple(tracer.launches)), outcome)

    def _changes(self, name: str) -> str:
        where = self._mentions.lines.get(name)
        used = f", which is used at {where}" if where else ""
        return f"each call changes `{name}`{used}. A replay would not, so do that outside"

    def _stages(self, trace: Trace) -> list[Program]:
        """The program as traced, and after each pass."""
        stages = [trace.program]
        for rewrite in self._passes:
            stages.append(rewrite(stages[-1]))
        return stages

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            if not self._is_strict:
                return
            message = f"{self._name} keeps running eagerly: {reason}."
            warn(message, errors.CaptureWarning)


def _put(table: dict[Key, Any], key: Key, value: Any) -> None:
    table[key] = value
    if len(table) > MOST_SIGNATURES:
        del table[next(iter(table))]


def _shared_inputs(found: Signature) -> set[int]:
    """The inputs whose bytes the step might also reach by another way."""
    shared = [x for x in found.storages if x._is_shared]
    return {
        n
        for x, (n, _) in found.storages.items()
        if (x._is_shared and found.has_arrays)
        or any(y is not x and y.device is x.device and may_be_same_memory(x, y) for y in shared)
    }


class _NoPrinting:
    """Stands in for the standard output while a call is traced. Other threads still get through."""

    def __init__(self, stream: Any, watch: Watch, tracer: Tracer) -> None:
        self._stream, self._watch, self._tracer = stream, watch, tracer

    def write(self, text: str) -> Any:
        if capturing():
            if not self._watch.is_in_debugger():
                self._tracer.refuse(errors.printing())
            else:
                handlers.remove(self._tracer)  # so that its user can look at tensors
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
