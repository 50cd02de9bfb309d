"""One file for each family of layers, named as in PyTorch: its ops, functions and layers."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(sys.modules["edutensor.nn"], name)
