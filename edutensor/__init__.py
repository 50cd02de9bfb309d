"""edutensor: an autograd tensor library for teaching.

Write PyTorch-style code, record it, and step through what it did to graph, devices and memory.
The engine is in `edutensor.core`. The names of this package are listed in `ops/table.py` and
`public.py`. They are imported when one is first used, so that the core can be loaded alone.
"""

import importlib as _importlib
import sys as _sys
from importlib.machinery import PathFinder as _PathFinder

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    spec = _PathFinder.find_spec(f"{__name__}.{name}", __path__)
    if spec and spec.origin:
        return _importlib.import_module(spec.name)
    if name.startswith("__") and name != "__all__":  # Python's own tools probe for these
        raise AttributeError(name)
    return _importlib.import_module("edutensor.public").look_up(name)


def __dir__() -> list[str]:
    return [*globals(), *_importlib.import_module("edutensor.public").look_up("__all__")]


class _MovedModules:
    """Python asks this finder last, about a module that it has found nowhere else."""

    @staticmethod
    def find_spec(name: str, *search: object) -> object:
        is_ours = name.startswith(f"{__name__}.") and name != "edutensor.moved"
        return _importlib.import_module("edutensor.moved").find_spec(name) if is_ours else None


_sys.meta_path.append(_MovedModules)  # type: ignore[arg-type]
if "IPython" in _sys.modules:  # a notebook gets the `%%edutensor` magic at once
    _importlib.import_module("edutensor.public")
