"""What is said when a name is not here. It is most likely a name of PyTorch's that we lack."""

import functools
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NoReturn

_INSTEAD = {
    "copy": "Copy a tensor with .clone(), and a module with copy.deepcopy.",
    "astype": "That is numpy's name: use .to(dtype).",
    "strides": "A tensor has .stride(), which counts elements and not bytes. A layer has .stride.",
    "trace": "Write x.trace().",
    "mm": "Write the product with @, also for a sparse matrix.",
    "DistributedDataParallel": "nn.DataParallel splits a batch over devices in one process.",
}

_TOP = (
    "_C _dynamo _inductor ao compiler distributed export fft func futures fx hub jit library "
    "masked mps multiprocessing nested onnx overrides package quantization "
    "signal special types xpu"
)
_INNER = (
    "autograd.forward_ad autograd.profiler cuda.nvtx cuda.profiler "
    "distributions.transforms nn.attention nn.parallel.distributed "
    "nn.utils.parametrizations nn.utils.parametrize nn.utils.prune optim.swa_utils "
    "utils.benchmark utils.cpp_extension utils.data.distributed utils.dlpack utils.flop_counter "
    "utils.model_zoo"
)
PACKAGES = f"{_TOP} {_INNER}".split()
"""PyTorch's packages that edutensor lacks."""

supplied: dict[str, Any] = {}
"""By path, what libraries ask of PyTorch's internals. `compat.install` fills it from its table."""


def is_supplied(path: str) -> bool:
    """Whether a path is an entry of `supplied`, or a package above one."""
    return any(f"{entry}.".startswith(f"{path}.") for entry in supplied)


def part(path: str) -> Any:
    """What stands at a path where edutensor has nothing of its own."""
    return supplied[path] if path in supplied else Part(path)


def is_lacking(path: str) -> bool:
    """Whether a path lies in one of PyTorch's packages that edutensor lacks."""
    return any(f"{path}.".startswith(f"{top}.") for top in PACKAGES)


class Part(ModuleType):
    """A module, class or function of PyTorch's that can be imported and named, but not used."""

    def __init__(self, path: str) -> None:
        super().__init__(f"torch.{path}")
        self.__path__: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if name in ("is_available", "is_initialized"):  # so a program takes its other path
            return lambda: False
        if name.startswith("__"):
            raise AttributeError(name)
        return part(f"{self.__name__.removeprefix('torch.')}.{name}")

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        if self.__name__.startswith("torch.ops."):
            raise _compiled(self.__name__)
        raise NotImplementedError(
            f"edutensor has no {self.__name__}. It can be imported, so that a program runs as long "
            "as it does not use it; docs/api.md lists what there is. "
            f"{_INSTEAD.get(self.__name__.rpartition('.')[2], '')}".strip()
        )

    __call__ = __mro_entries__ = __getitem__ = __iter__ = _refuse

    def __or__(self, other: object) -> Any:
        return Any  # for annotations, such as `BlockMask | None`

    __ror__ = __or__

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __repr__(self) -> str:
        return f"<{self.__name__}, which edutensor lacks>"


def _compiled(name: str) -> NotImplementedError:
    hint = " Read and write pictures with PIL, and convert them with pil_to_tensor or to_pil_image."
    return NotImplementedError(
        f"{name} is compiled against PyTorch's C++ library, so it cannot run on edutensor."
        + (hint if name.startswith("torch.ops.image.") else "")
    )


def explain_missing_names(namespace: dict[str, Any]) -> None:
    """Give a module, by its `globals()`, the error of `missing` for names that it lacks."""
    path = namespace["__name__"].removeprefix("edutensor.").removeprefix("compat.")

    def refuse(name: str) -> Any:
        if is_supplied(f"{path}.{name}") or f"{path}.{name}" in PACKAGES:
            return part(f"{path}.{name}")
        raise missing(path.removeprefix("ops."), name, namespace.get("__all__", ()))

    namespace["__getattr__"] = refuse


def export_imports(namespace: dict[str, Any], *modules: str) -> None:
    """For a module that only gathers names: its `__all__` is what it imports, and `modules`."""
    names = [k for k, x in namespace.items() if k[0] != "_" and not isinstance(x, ModuleType)]
    namespace["__all__"] = sorted([*names, *modules])
    explain_missing_names(namespace)


@functools.lru_cache(256)  # `hasattr` asks again and again, and never shows the answer
def _nearest(name: str, present: tuple[str, ...]) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(name, [known for known in present if known[0] != "_"], 1, 0.8)


def missing(owner: str, name: str, present: Iterable[str]) -> AttributeError:
    """The error for `owner.name`, where `owner` has the names in `present`."""
    if name.startswith("_"):  # a library that probes for a protocol, not a person
        return AttributeError(f"{owner} has no attribute {name!r}")
    near = _nearest(name, tuple(present))
    hint = _INSTEAD.get(name) or (f"Did you mean {near[0]!r}?" if near else "")
    return AttributeError(
        f"{owner} has no {name!r}. If PyTorch has it, it is among the names that edutensor lacks; "
        f"docs/api.md lists what there is. {hint}".strip()
    )
