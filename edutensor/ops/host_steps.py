"""Work that only the host can do in the middle of an op: draw numbers, check labels, sort.

Anywhere else, `capture` refuses a trip through the host, as a replay runs no Python. Here the
Python is a function by itself, which a replay can call again. It must refer to no tensor.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edutensor.autograd.handlers import capturing
from edutensor.core import launch
from edutensor.core.array import Array
from edutensor.ops import nonblocking


def on_host(
    function: Callable[..., Any],
    cause: str,
    source: Array | None = None,
    out: Array | None = None,
    blocking: bool = True,
) -> Any:
    """Call a function, with the values of `source` if there is one. Its result fills `out`.

    If `source` is on a meta device, there is nothing to check or sort, and the result is None.
    """
    run = partial(_run, function, cause, source, out, blocking)
    tracer = capturing()
    return tracer.on_host(run, function, cause, source, out) if tracer else run()


def _run(
    function: Callable[..., Any],
    cause: str,
    source: Array | None,
    out: Array | None,
    blocking: bool,
) -> Any:
    if source and source.device.kind == "meta":
        launch.contiguous(source, cause)  # a download would allocate this
        return None
    result = function(launch.download(source, cause)) if source else function()
    if out:
        upload = launch.upload_into if blocking else nonblocking.upload_into
        upload(out, np.asarray(result).astype(out.dtype.numpy, copy=False), cause)
    return result
