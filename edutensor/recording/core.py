"""`record()` and what it gives: a recording of all that the library did inside a `with` block.

Every program imports this module, so the machinery behind it is imported on first use.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edutensor.recording.log import Event, Log
    from edutensor.recording.recorder import Recorder

__all__ = ["Recording", "load_recording", "record"]

viewers: list[Callable[[Recording], Any]] = []
"""Functions that turn a recording into something that a notebook shows. The last one is used."""


class Recording:
    """What the library did, as plain data. As a cell's last expression it shows its views."""

    def __init__(self, log: Log | None = None) -> None:
        if log is not None:
            from edutensor.recording.migration import with_modules

            log = with_modules(log)
        self._log = log
        self._recorder: Recorder | None = None
        self._running = False
        self._is_loaded = log is not None

    @property
    def log(self) -> Log:
        """The events, and the tables of tensors, storages and so on that they refer to."""
        if self._log is not None:
            return self._log
        from edutensor.recording.log import Log
        from edutensor.recording.log_builder import build_log

        if self._recorder and self._running:
            self._recorder.catch_up()
        log = build_log(self._recorder) if self._recorder else Log()
        if self._recorder and not self._running:
            self._log, self._recorder = log, None
        return log

    def _shared_log(self) -> Log:
        """The log that is shown and saved. An older file holds more of the user's scripts."""
        return self._trimmed_log if self._is_loaded else self.log

    @cached_property
    def _trimmed_log(self) -> Log:
        from edutensor.recording.excerpts import trimmed

        return trimmed(self.log)

    @property
    def events(self) -> tuple[Event, ...]:
        """All that happened, in the order in which it began."""
        return self.log.events

    @property
    def truncated(self) -> bool:
        """Whether the recording reached its limit of events, and so misses what came after."""
        return self.log.truncated

    def summary(self) -> str:
        """A short table: each device's events by kind, the bytes copied to it, and its peak."""
        from edutensor.recording.summary import summarize

        return summarize(self._shared_log())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the recording as JSON, for `load_recording`. If that fails, no file is changed."""
        from edutensor.recording.files import write

        write(self._shared_log(), path)

    def __repr__(self) -> str:
        return str(self.summary())

    def __reduce__(self) -> tuple[Any, ...]:
        return Recording, (self._shared_log(),)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return viewers[-1](self)._repr_mimebundle_(include, exclude)


class record:
    """Record this thread's work: `with record() as rec: ...`.

    With `values`, tensors and samples of casts are read too. For true timings, turn that
    off. The recording ends early, with a warning, at `limit` events.
    """

    def __init__(self, values: bool = True, *, limit: int = 250_000) -> None:
        if not isinstance(values, bool):
            raise TypeError(
                f"values must be True or False, not {type(values).__name__}. To record some code, "
                "put it under `with record() as rec:`."
            )
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
            raise ValueError(f"limit is a positive whole number of events, not {limit!r}.")
        self._values, self._limit = values, limit
        self._active: tuple[Recording, Recorder] | None = None

    def __enter__(self) -> Recording:
        from edutensor.recording.recorder import Recorder

        if self._active:
            raise RuntimeError("This record() is running already. Call record() again to nest one.")
        recording, recorder = Recording(), Recorder(self._values, self._limit)
        recording._recorder, recording._running = recorder, True
        recorder.table.read_names(recorder.locator.locate(sys._getframe(1))[1], everything=True)
        try:
            self._active = recording, recorder
            recorder.start()
        except BaseException:  # an interrupt: `__exit__` will not be called
            self._stop()
            raise
        return recording

    def _stop(self) -> None:
        if self._active:
            recording, recorder = self._active
            recorder.stop()
            self._active, recording._running = None, False

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._active:
            return
        recorder = self._active[1]
        try:
            recorder.catch_up()
        finally:
            self._stop()
        if error:
            recorder.note_error(error)
        recorder.close(recorder.locator.locate(sys._getframe(1))[1])
        if recorder.truncated:
            warnings.warn(
                f"The recording reached its limit of {self._limit:,} events, and holds nothing of "
                "what came after. Record one step and not the whole loop, or raise `limit`.",
                stacklevel=2,
            )


def load_recording(path: str | os.PathLike[str]) -> Recording:
    """Open a file that `Recording.save` wrote. The devices that it names need not be here."""
    from edutensor.recording.files import read

    return Recording(read(path))
