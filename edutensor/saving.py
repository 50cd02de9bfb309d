"""Writing a file so that a full disk or an interrupt never costs the one that was there."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def replace_file(name: str | os.PathLike[str], data: bytes | Iterable[bytes | memoryview]) -> None:
    """Write beside the file, and take its name only when all is on the disk.

    The data may come in pieces, so that a large file need never be in memory whole.
    """
    pieces = [data] if isinstance(data, bytes) else data
    path = Path(name).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: its folder does not exist. Make it first.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        with path.open("wb") as file:  # a pipe takes it; a folder or a protected file must refuse
            file.writelines(pieces)
        return
    draft = path.with_name(f".edutensor-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
