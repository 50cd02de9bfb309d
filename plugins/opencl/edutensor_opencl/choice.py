"""Which kernels run. A device's type picks their form, and a lesson or a test may overrule it."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple, get_args

from edutensor.plugin import UnavailableError

Form = Literal["cpu", "gpu"]
Matmul = Literal["naive", "tiled", "tuned"]


class Choice(NamedTuple):
    form: Form | None = None
    matmul: Matmul = "tuned"


chosen = ContextVar("edutensor_opencl.chosen", default=Choice())  # noqa: B039 - it is immutable


@contextlib.contextmanager
def use_kernels(*, form: Form | None = None, matmul: Matmul | None = None) -> Iterator[None]:
    """Inside the block, on every OpenCL device, this thread launches other kernels than usual.

    `form` is "cpu" (long runs of vectors) or "gpu" (a work-item for each element, and local
    memory). `matmul` is "naive", "tiled" or the usual "tuned". Results differ only by rounding.
    """
    for name, value, options in (("form", form, Form), ("matmul", matmul, Matmul)):
        if value is not None and value not in get_args(options):
            raise ValueError(f"{name} must be one of {get_args(options)}, and it is {value!r}.")
    outer = chosen.get()
    token = chosen.set(Choice(form or outer.form, matmul or outer.matmul))
    try:
        yield
    finally:
        chosen.reset(token)


def default_form(kind: str) -> Form:
    """The form for a device of this kind, unless EDUTENSOR_OPENCL_FORM names one."""
    match os.environ.get("EDUTENSOR_OPENCL_FORM", "").lower():
        case "":
            return "cpu" if kind == "cpu" else "gpu"
        case "cpu":
            return "cpu"
        case "gpu":
            return "gpu"
        case other:
            raise UnavailableError(
                f"EDUTENSOR_OPENCL_FORM is {other!r}, which is no form of the kernels.",
                "Set it to cpu or gpu, or unset it.",
            )
