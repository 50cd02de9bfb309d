"""Settings that make PyTorch faster or repeatable. They are kept to be read back, and no more."""

import os
from types import SimpleNamespace

_kept = SimpleNamespace(precision="highest", threads=os.cpu_count() or 1, deterministic=False)

version = SimpleNamespace(cuda=None, hip=None)
"""No version of CUDA or of HIP is in use."""


def set_float32_matmul_precision(precision: str) -> None:
    """A hint. Products keep all the digits of float32."""
    _kept.precision = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was given."""
    return str(_kept.precision)


def set_num_threads(count: int, /) -> None:
    """A hint. numpy and the devices choose their own threads."""
    _kept.threads = count


def get_num_threads() -> int:
    """What `set_num_threads` was given, or the number of cores."""
    return int(_kept.threads)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """A hint. The built-in devices give the same result on every run anyway."""
    _kept.deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was given."""
    return bool(_kept.deterministic)
