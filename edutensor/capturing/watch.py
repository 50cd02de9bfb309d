"""Watches a traced call as a profiler does, to learn which functions it runs.

The search reads only code that has run, since the same state leads to the same code. And the watch
checks the search: whatever the step's code calls must have been found by it, or be ours or pure.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Collection
from types import CodeType, FrameType, ModuleType
from typing import Any

from edutensor.capturing import known
from edutensor.capturing.errors import NotClosed
from edutensor.capturing.mentions import Mentions
from edutensor.core.errors import Position
from edutensor.core.events import caller

# Python enters these by itself, for `isinstance`, `import` and numpy's pure functions. Where the
# step's code names one of their functions, the search judges that like any other.
_IMPLICIT = ("abc", "importlib", "_frozen_importlib", "numpy")
_watches: dict[Watch, int] = {}  # those that are running, and the thread of each
_lock = threading.Lock()


class Watch:
    def __init__(self, optimizers: Collection[Any], is_paused: Callable[[], bool]) -> None:
        """It is paused in a host step, whose Python a replay runs again."""
        self.ran: set[CodeType] = set()
        self.asked: set[str] = set()
        self._calls: dict[tuple[CodeType, CodeType | None], tuple[str, Position]] = {}
        self._getters: set[CodeType] = set()
        self._effect: NotClosed | None = None
        self._optimizers, self._is_paused = optimizers, is_paused
        self._events, self._has_gaps = 0, False

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # A profiler in Python gets every event from us. One in C could not be put back afterwards,
        # so then we take the debugger's hook, which reports the calls of Python functions.
        is_free = sys.getprofile() is None or callable(sys.getprofile())
        hooks: Any = (sys.getprofile, sys.setprofile) if is_free else (sys.gettrace, sys.settrace)
        (get, put), self._hears_builtins = hooks, is_free
        earlier, was_collecting = get(), gc.isenabled()

        def hook(frame: FrameType, event: str, arg: Any) -> Any:
            self._events += 1
            if event == "call" and not self._is_paused():
                self._python_call(frame)
            elif event == "c_call" and isinstance(arg.__self__, ModuleType):
                self._builtin_call(frame, arg)
            return earlier and earlier(frame, event, arg)

        self._listen(True)
        gc.disable()  # the finalizers that it runs would seem to be called by the step
        put(hook)
        try:
            return function(*args, **kwargs)
        finally:
            self.is_in_debugger()
            if get() is hook:  # else a debugger has taken it, and keeps it
                put(earlier)
            if was_collecting:
                gc.enable()
            self._listen(False)

    def is_in_debugger(self) -> bool:
        """Python calls no hook while a debugger is at its prompt, so a call then goes unheard."""
        before = self._events
        (lambda: None)()
        self._has_gaps |= self._events == before
        return self._events == before

    def _python_call(self, frame: FrameType) -> None:
        code, module, back = frame.f_code, str(frame.f_globals.get("__name__")), frame.f_back
        if known.is_ours(module):
            if not self._effect and known.has_effects(module, code.co_qualname):
                self._effect = NotClosed(f"edutensor's `{code.co_qualname}`", caller())
            return
        self.ran.add(code)
        name = f"{module}.{code.co_qualname}"
        if name in known.TRAIT_GETTERS:
            self._getters.add(code)
        elif back and module.partition(".")[0] not in _IMPLICIT and name != "typing.cast":
            # A notebook may keep its globals in a subclass of dict. The search asks that too.
            look_up = getattr(type(back.f_globals).__getitem__, "__code__", None)
            if code is not look_up:
                where = Position((back.f_code, back.f_lasti))
                self._calls.setdefault((back.f_code, code), (name, where))

    def _builtin_call(self, frame: FrameType, function: Any) -> None:
        if not known.is_ours(frame.f_globals.get("__name__")) and not known.is_pure(function):
            call = known.full_name(function), Position((frame.f_code, frame.f_lasti))
            self._calls.setdefault((frame.f_code, None), call)

    def _listen(self, is_starting: bool) -> None:
        """An optimizer's rate is no part of the signature, unless the step itself asks for it."""
        with _lock:
            if is_starting:
                _watches[self] = threading.get_ident()
            else:
                del _watches[self]
            for kind in self._optimizers:
                if any(kind in watch._optimizers for watch in _watches):
                    kind.__getattribute__ = _noted
                else:
                    del kind.__getattribute__

    def check(self, mentions: Mentions) -> None:
        """Raise unless all that the step's own code called is accounted for."""
        if self._has_gaps:
            raise NotClosed("code that a debugger ran")
        if not self._hears_builtins and "warn" in mentions.uses:
            raise NotClosed("`warn` under this profiler", mentions.lines.get("warn"))
        if self._effect:
            raise self._effect
        for (back, code), (name, where) in self._calls.items():
            if (back in mentions.globals or back in self._getters) and code not in mentions.globals:
                raise NotClosed(f"`{name}`", where)


def _noted(self: object, name: str) -> Any:
    if not known.is_ours(sys._getframe(1).f_globals.get("__name__")):
        for watch, thread in _watches.copy().items():
            if thread == threading.get_ident() and not watch._is_paused():
                watch.asked.add(name)
    return object.__getattribute__(self, name)
