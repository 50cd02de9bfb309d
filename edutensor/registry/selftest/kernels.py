"""The self-test itself: a few float32 kernels against numpy.

They are the ones that training needs anyway, so what a driver compiles here is not wasted. No two
values are alike, because a driver that mixes up the lanes of a vector gets equal values right.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import Backend, NoValuesError, OutOfMemoryError, UnavailableError, View

_Values = NDArray[np.float32]
_TOLERANCE = 1e-4  # looking for nonsense; the conformance kit looks at the last digits


def _cases() -> Iterator[tuple[str, str, _Values, tuple[_Values, ...]]]:
    """Each kernel and op, with its result and inputs. The sizes fill vectors and leave a rest."""
    x = np.linspace(0.25, 3, 37, dtype=np.float32)
    y = x[::-1] - np.float32(1)
    yield "elementwise", "add", x + 2 * y, (x, 2 * y)
    yield "elementwise", "exp", np.exp(y), (y,)
    yield "elementwise", "tanh", np.tanh(y), (y,)
    yield "elementwise", "pow", x**y, (x, y)
    rows = np.stack([x, x * x])
    yield "reduce", "sum", rows.sum(axis=1), (rows,)
    a, b = x[:21].reshape(7, 3), np.linspace(1, 2, 57, dtype=np.float32).reshape(3, 19)
    yield "matmul", "", a @ b, (a, b)


def _run(backend: Backend, kernel: str, op: str, *arrays: _Values) -> _Values:
    """Launch a kernel on copies of the arrays, and return what it made of the first."""
    allocator, views = backend.allocator, list[Any]()
    with ExitStack() as stack:
        for array in arrays:
            buffer = allocator.allocate(array.nbytes)
            stack.callback(allocator.free, buffer)
            allocator.upload(buffer, 0, array.flatten().view(np.uint8))
            strides = (array.shape[1], 1) if array.ndim == 2 else (1,)
            views.append(View(buffer, array.dtype, array.shape, strides, 0))
        getattr(backend.kernels, kernel)(*([op] if op else []), *views)
        result = arrays[0].flatten()
        allocator.download(views[0].buffer, 0, result.view(np.uint8))
    return result.reshape(arrays[0].shape)


def try_kernels(
    backend: Backend, starting: Callable[[str], None] = lambda name: None
) -> UnavailableError | None:
    """The first fault of a device, if it has one. `starting` is told the name of each case."""
    for kernel, op, expected, inputs in _cases():
        name = op or kernel
        starting(name)
        try:
            actual = _run(backend, kernel, op, np.full_like(expected, np.nan), *inputs)
        except UnavailableError as error:
            return UnavailableError(error.reason, error.fix, "self-test")
        except OutOfMemoryError as error:
            reason = f"It has no room for the test, which takes about 1 KiB. {error}"
            return UnavailableError(reason, "Free some memory.", "self-test")
        except Exception as error:
            if isinstance(error, NoValuesError) and backend.description.kind == "meta":
                continue  # it has launched the kernel, and has no result to compare
            reason = f"Its {name} raised {type(error).__name__}: {error}"
            return UnavailableError(reason, step="self-test")
        if (wrong := ~np.isclose(actual, expected, _TOLERANCE, _TOLERANCE)).any():
            reason = (
                f"Its {name} gave {actual[wrong][0]:.6g} where numpy gives "
                f"{expected[wrong][0]:.6g}; {wrong.sum()} of {wrong.size} results are wrong."
            )
            return UnavailableError(reason, step="self-test")
    return None
