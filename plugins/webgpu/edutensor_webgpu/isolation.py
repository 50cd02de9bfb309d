"""Runs a driver in a child process, because wgpu ends its process when the device is lost.

Each call of a method is one pickle down a pipe, and its answer is one pickle back. The driver's
own objects stay in the child, and are sent as numbers.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any

from edutensor_webgpu.driver import Driver
from edutensor_webgpu.interrupts import uninterrupted

_CHILD = f"from {__name__} import serve; serve()"


class _Handle:
    """Stands for one of the child's objects, which is kept for as long as this lives."""

    def __init__(self, number: int) -> None:
        self.number = number


def _number_of(value: Any) -> int | None:
    return value.number if type(value) is _Handle else None


class _Sender(pickle.Pickler):
    """`number_of` gives None for a value that is sent as it is."""

    def __init__(self, pipe: IO[bytes], number_of: Callable[[Any], int | None]) -> None:
        super().__init__(pipe, protocol=5)
        self._pipe, self._number_of = pipe, number_of

    def persistent_id(self, value: Any) -> int | None:
        return self._number_of(value)

    def send(self, message: Any) -> None:
        self.dump(message)
        self._pipe.flush()


class _Receiver(pickle.Unpickler):
    def __init__(self, pipe: IO[bytes], object_of: Callable[[int], Any]) -> None:
        super().__init__(pipe)
        self._object_of = object_of

    def persistent_load(self, number: int) -> Any:
        return self._object_of(number)


class IsolatedDriver:
    """Has the methods of the `Driver` that `open` gives in the child."""

    def __init__(self, open: Callable[[], Driver]) -> None:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # so that a notebook's interrupt does not reach it
        )
        weakref.finalize(self, _end, child)
        self.child: Any = child
        self._numbers: dict[weakref.ref[_Handle], int] = {}
        self._dropped: list[weakref.ref[_Handle]] = []
        self._is_answer_due = False
        self.tick: float = self._call("open", open)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if not hasattr(Driver, method):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            if self._is_answer_due:  # to a call that was interrupted
                self._answer()
            with uninterrupted():
                dropped = [self._numbers.pop(self._dropped.pop()) for _ in self._dropped[:]]
                _Sender(self.child.stdin, _number_of).send((dropped, method, arguments))
                self._is_answer_due = True
            result, error = self._answer()
        except (OSError, EOFError, pickle.UnpicklingError):
            _end(self.child)
            raise RuntimeError("The device is lost, and its driver has ended.") from None
        if error:
            raise RuntimeError(error)
        return result

    def _answer(self) -> Any:
        self.child.stdout.peek(1)  # the long wait, which may be interrupted
        with uninterrupted():
            self._is_answer_due = False
            return _Receiver(self.child.stdout, self._new_handle).load()

    def _new_handle(self, number: int) -> _Handle:
        handle = _Handle(number)
        self._numbers[weakref.ref(handle, self._dropped.append)] = number
        return handle


def serve() -> None:
    """The child's loop. It ends when the parent does, which closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # whatever a driver prints must not get among them
    objects: dict[int, Any] = {}
    numbers = count()

    def keep(value: Any) -> int | None:
        if type(value).__module__ in ("builtins", "pickle"):
            return None
        objects[number := next(numbers)] = value
        return number

    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            dropped, method, arguments = _Receiver(sys.stdin.buffer, objects.__getitem__).load()
            for number in dropped:
                del objects[number]
            try:
                if method == "open":
                    driver = arguments[0]()
                    answer = driver.tick, ""
                else:
                    answer = getattr(driver, method)(*arguments), ""
            except Exception as error:
                answer = None, f"{type(error).__name__}: {error}"
            _Sender(answers, keep).send(answer)
    os._exit(0)


def _end(child: Any) -> None:
    child.kill()
    with suppress(OSError), child:  # which closes the pipes, and waits
        pass
