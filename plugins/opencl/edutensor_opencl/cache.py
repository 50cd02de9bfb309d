"""The folder in which drivers keep what they have compiled, and how processes share it.

PoCL deletes a program's file before it writes it anew, and a second process that is building the
same program then fails. So the processes of one user take turns, and two users share nothing.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock


@functools.cache
def cache_folder() -> Path:
    """This user's own folder or, if that cannot be written, one that lasts for this process."""
    parent = os.environ.get("POCL_CACHE_DIR") or platformdirs.user_cache_path()
    user = os.getuid() if hasattr(os, "getuid") else "user"  # Windows has no such number
    folder = Path(parent, f"edutensor-opencl-{user}").absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="edutensor-opencl-"))
        atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: Path, maker: int) -> None:
    if os.getpid() == maker:  # and not a forked child, whose parent still needs it
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def pointing_at_cache() -> Iterator[None]:
    """PoCL and pyopencl each read where to cache as they start, and fail if they cannot write."""
    folder = cache_folder()
    ours = {"XDG_CACHE_HOME": str(folder), "POCL_CACHE_DIR": str(folder / "pocl")}
    before = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def turn_to_build(source: str) -> Iterator[str]:
    """Wait until nobody else is building this text. Yields an option that the build must be given.

    A driver ignores comments when it looks a program up, so two texts with a lock each could meet
    in one file. It does not ignore options, and this one differs from text to text.
    """
    name = hashlib.sha256(source.encode()).hexdigest()[:32]
    # The system releases the lock of a process that dies, so there is no need for a timeout.
    with FileLock(cache_folder() / "locks" / name):
        yield f"-DEDUTENSOR_SOURCE_{name}"
