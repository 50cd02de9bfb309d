"""Listening to what a device reports, without the rest of a recording."""

import contextlib

from edutensor.events.observer import Observer, listener


@contextlib.contextmanager
def reports():
    class Collector(Observer):
        recording = True

        def work(self, work):
            collected.append(work)

    collected, before = [], listener.observer
    listener.observer = Collector()
    try:
        yield collected
    finally:
        listener.observer = before
