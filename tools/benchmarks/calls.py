"""Counts the Python that a student would have to read to follow one product and its gradient."""

import sys
from collections import Counter
from typing import NamedTuple

import edutensor as et


class Path(NamedTuple):
    calls: int
    functions: int
    files: int


def called(accumulating: bool) -> Counter:
    """How often `(a * b).backward()` calls each function of our packages, once it is warm."""
    a, b = (et.tensor([value], requires_grad=True, device="cpu") for value in (2.0, 3.0))
    for _ in range(3):
        (a * b).backward()
    if not accumulating:
        a.grad = b.grad = None
    codes = Counter()

    def note(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("edutensor"):
            codes[frame.f_code] += 1

    sys.setprofile(note)
    try:
        (a * b).backward()
    finally:
        sys.setprofile(None)
    return codes


def path(accumulating: bool) -> Path:
    codes = called(accumulating)
    return Path(codes.total(), len(codes), len({code.co_filename for code in codes}))
