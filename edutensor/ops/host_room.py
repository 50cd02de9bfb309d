"""Refuses values that the host could never hold, before any time is spent on making them.

Data and random numbers are prepared by numpy, in memory that no device's allocator knows of.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from edutensor.plugin import OutOfMemoryError
from edutensor.registry import host

_SURELY_FITS = 2**24  # bytes


def check_room(count: int, itemsize: int = 8) -> None:
    """Refuse so many values if the machine is too small, or a limit on this process forbids it."""
    if (nbytes := count * itemsize) > _SURELY_FITS:
        if nbytes > (host().backend.description.capacity or nbytes):
            raise no_room(count)
        try:
            np.empty(nbytes, np.uint8)  # never written, so it takes no time
        except (MemoryError, ValueError):
            raise no_room(count) from None


@contextmanager
def room_for(count: int, itemsize: int = 8) -> Iterator[None]:
    """`check_room` first, and the same error if numpy then runs out on the way."""
    check_room(count, itemsize)
    try:
        yield
    except MemoryError:
        raise no_room(count) from None


def no_room(count: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"The host has too little memory to prepare {count:,} values. "
        "Check the sizes, or work on a part at a time."
    )
