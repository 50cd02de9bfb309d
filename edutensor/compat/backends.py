"""The switches of libraries that PyTorch calls. They can be set and read, and change nothing."""

from types import ModuleType, SimpleNamespace

from edutensor import absent

__path__: list[str] = []  # PyTorch has modules below this one, and Python looks only in packages
__all__ = ["cuda", "cudnn", "mkl", "mkldnn", "mps"]


def _never() -> bool:
    return False


def _library(name: str, **switches: object) -> ModuleType:
    module = ModuleType(f"edutensor.backends.{name}")
    vars(module).update(switches, is_available=_never, is_built=_never)
    return module


_CUDNN = {"enabled": True, "benchmark": False, "deterministic": False, "allow_tf32": True}
cudnn = _library("cudnn", version=lambda: None, **_CUDNN)
cuda = _library("cuda", matmul=SimpleNamespace(allow_tf32=False))
mps, mkl, mkldnn = _library("mps"), _library("mkl"), _library("mkldnn")

absent.explain_missing_names(globals())
