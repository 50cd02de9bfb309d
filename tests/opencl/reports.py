"""Listening to what a device reports, without the rest of a recording."""

import contextlib

from edutensor.plugin.timing import watchers


@contextlib.contextmanager
def reports():
    collected, before = [], watchers.functions
    watchers.functions = (collected.append,)
    try:
        yield collected
    finally:
        watchers.functions = before
