"""`SummaryWriter` is tensorboardX's. Tensors are handed over to it as numpy arrays."""

from __future__ import annotations

import functools
import warnings
from typing import Any, Self

from edutensor.installing import pip_install
from edutensor.ops import Tensor

__all__ = ["SummaryWriter"]


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype.name == "bfloat16" else value).detach().cpu().numpy()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


class SummaryWriter:
    """Writes numbers, histograms and pictures to a folder, for TensorBoard to show."""

    def __init__(self, log_dir: Any = None, *args: Any, **kwargs: Any) -> None:
        try:
            import tensorboardX
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"SummaryWriter needs tensorboardX. Run: {pip_install('tensorboardX')}"
            ) from error
        self._writer = tensorboardX.SummaryWriter(log_dir and str(log_dir), *args, **kwargs)
        self.log_dir = self._writer.logdir

    def get_logdir(self) -> str:
        """The folder that is written to."""
        return str(self.log_dir)

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        """TensorBoard's graph needs PyTorch's tracer, so this only warns."""
        warnings.warn("add_graph writes nothing. See the graph with viz.graph.", stacklevel=2)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not callable(member := getattr(self._writer, name)):
            return member
        return functools.wraps(member)(lambda *args, **kw: member(*_plain(args), **_plain(kw)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.close()
