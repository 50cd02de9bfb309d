"""One file for each family of layers, named as in PyTorch: its ops, functions and layers."""

import sys
from typing import Any

from edutensor import absent


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if absent.is_supplied(f"nn.modules.{name}"):
        return absent.part(f"nn.modules.{name}")
    return getattr(sys.modules["edutensor.nn"], name)
