"""Writing a file so that a full disk or an interrupt never costs the one that was there."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def replace_file(name: str | os.PathLike[str], data: bytes) -> None:
    with replacing(name) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file beside the named one, which takes that name only when all is on the disk."""
    path = Path(name).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: its folder does not exist. Make it first.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        with path.open("wb") as file:  # a pipe takes it; a folder or a protected file must refuse
            yield file
        return
    draft = path.with_name(f".edutensor-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
