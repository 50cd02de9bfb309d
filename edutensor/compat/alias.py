"""Makes `import torch`, and the import of any of its modules, give edutensor."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from edutensor import absent
from edutensor.compat.torch_version import PYTORCH_VERSION, TorchVersion
from edutensor.installing import pip_install
from edutensor.ops.operands import host_scalars
from edutensor.registry import DeviceLike, handle

CHILD_DEVICES = "EDUTENSOR_CHILD_DEVICES"
"""The variable that tells a spawned child process what "cuda" stands for."""

# It holds the metadata of a package `torch`, and a `torch.py` for children, who inherit `sys.path`.
_ON_PATH = os.path.join(os.path.dirname(__file__), "on-path")


class _TorchFinder:
    """A finder and loader of modules, which Python asks before all others."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        top, _, path = name.partition(".")
        is_known = top == "torch" and (
            absent.is_lacking(path) or absent.is_supplied(path) or _ours(path)
        )
        return ModuleSpec(name, self) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An empty module will do, as `exec_module` puts another in its place."""

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.partition(".")[2]
        sys.modules[module.__name__] = _ours(path) or absent.part(path)


class _MissingTorchvision:
    """Python asks this finder last, so it hears of torchvision only where that is not installed."""

    @staticmethod
    def find_spec(name: str, *search: object) -> None:
        # A library that only asks `importlib.util.find_spec` must get None.
        if name == "torchvision" and sys._getframe(2).f_code.co_name != "find_spec":
            raise ModuleNotFoundError(
                "No module named 'torchvision'. It runs on edutensor. Install it without PyTorch: "
                + pip_install("--no-deps", "torchvision"),
                name=name,
            )


def _ours(path: str) -> Any:
    """The module at a path below `edutensor`, or None."""
    found: Any = sys.modules["edutensor"]
    for name in filter(None, path.split(".")):
        whole = f"{found.__name__}.{name}"
        if isinstance(member := getattr(found, name, None), ModuleType):
            found = member
        elif getattr(found, "__path__", None) and importlib.util.find_spec(whole):
            found = importlib.import_module(whole)
        else:
            return None
    return found


def install(device: DeviceLike | Sequence[DeviceLike] | None = None) -> None:
    """From now on `import torch` gives edutensor, even where PyTorch is installed.

    "cuda" then means `device`, or with several "cuda:0", "cuda:1" and so on. Without one it means
    a real GPU. As in PyTorch, a 0-d tensor on the host may then be an operand on any device.
    """
    present = sys.modules.get("torch")
    if present is not None and present is not sys.modules["edutensor"]:
        raise RuntimeError(
            "PyTorch itself has been imported already, and a process has room for one `torch`. "
            "Restart the kernel, and call install() before the first `import torch`."
        )
    names = device.split(",") if isinstance(device, str) else device
    several = names if isinstance(names, Sequence) else [] if names is None else [names]
    handle.cuda.chosen, handle.cuda.current = [handle.present(name) for name in several], 0
    host_scalars.may_cross = True
    if not any(isinstance(finder, _TorchFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TorchFinder())
        sys.meta_path.append(_MissingTorchvision)
    if _ON_PATH not in sys.path:
        sys.path.insert(1, _ON_PATH)  # after the program's own folder
    os.environ[CHILD_DEVICES] = ",".join(map(str, handle.cuda.chosen))
    # Or transformers would fetch compiled CUDA kernels for a model that is on "cuda".
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    absent.supplied.update(importlib.import_module("edutensor.compat.internals").TABLE)
    torch = sys.modules["torch"] = sys.modules["edutensor"]
    vars(torch)["__version__"] = TorchVersion(PYTORCH_VERSION)
