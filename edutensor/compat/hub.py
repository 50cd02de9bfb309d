"""Published weights, kept in the folder where PyTorch keeps them."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from tqdm import tqdm

from edutensor.ops.interop import checkpoints
from edutensor.saving import replacing

_chosen: list[str] = []


def torch_home() -> str:
    """`$TORCH_HOME`, or `torch` in the user's cache."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """The folder that holds `checkpoints/`."""
    return _chosen[0] if _chosen else os.path.join(torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the folder that holds `checkpoints/`."""
    _chosen[:] = [os.path.expanduser(d)]


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a file. It appears only once it is whole, and its SHA-256 starts with `hash_prefix`."""
    try:
        with replacing(dst) as file:
            file.writelines(_pieces(url, hash_prefix or "", progress))
    except OSError as error:
        error.add_note(f"{url} could not be fetched. Get it another way, and save it as {dst}")
        raise


def _pieces(url: str, hash_prefix: str, progress: bool) -> Iterator[bytes]:
    from urllib.request import urlopen

    digest, received = hashlib.sha256(), 0
    with urlopen(url) as response:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm(total=size or None, unit="B", unit_scale=True, disable=not progress) as bar:
            while piece := response.read(1 << 20):
                digest.update(piece)
                bar.update(len(piece))
                received += len(piece)
                yield piece
    if received < size:
        raise OSError(f"The download ended after {received} of {size} bytes.")
    if not digest.hexdigest().startswith(hash_prefix):
        raise RuntimeError(
            f"The SHA-256 of {url} is {digest.hexdigest()}, and should start with {hash_prefix}. "
            "The file was not kept."
        )


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Load a checkpoint from the cache, and fetch it first if it is not there."""
    folder = Path(model_dir or Path(get_dir(), "checkpoints"))
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f'Downloading: "{url}" to {path}', file=sys.stderr)
        named = re.search(r"-([a-f0-9]+)\.", path.name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None, progress)
    return checkpoints.load(path, map_location=map_location, weights_only=weights_only)
