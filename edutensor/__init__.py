"""edutensor: a glass-box tensor library for teaching.

Write PyTorch-style code, record it, and step through what it did to graph, devices and memory.
Importing this loads no device plugin and no drawing library: each comes when it is first used.
"""

import typing as _typing
from math import e, inf, nan, pi

from edutensor import absent as _absent
from edutensor import autograd
from edutensor import moved as _moved  # noqa: F401  (it lets stored pickles open)
from edutensor import on_demand as _on_demand
from edutensor.arrays.dtypes import DType as dtype
from edutensor.arrays.dtypes import bool_ as bool
from edutensor.arrays.dtypes import float16, float32, float64, int32, int64, uint8
from edutensor.arrays.memory import (
    empty_cache,
    memory_stats,
    reset_peak_memory_stats,
    set_capacity,
    synchronize,
)
from edutensor.autograd.modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from edutensor.autograd.variable import is_tensor
from edutensor.interop.blobs import from_blob
from edutensor.interop.host_memory import from_dlpack, from_numpy
from edutensor.ops.arithmetic import add, div, mul, neg, sub
from edutensor.ops.comparison import (
    allclose,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    lt,
    ne,
)
from edutensor.ops.conversion import detach
from edutensor.ops.exponentials import log_softmax, logsumexp, softmax
from edutensor.ops.gathering import gather, nonzero
from edutensor.ops.joining import cat, chunk, clone, flip, split, stack, unbind
from edutensor.ops.linalg import bmm, dot, matmul, mm, outer
from edutensor.ops.movement import flatten, permute, reshape, squeeze, t, transpose, unsqueeze
from edutensor.ops.power import pow, square
from edutensor.ops.reduction import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    cumsum,
    max,
    mean,
    min,
    sum,
)
from edutensor.ops.rounded_division import floor_divide, remainder
from edutensor.ops.sampling import Generator, manual_seed, multinomial
from edutensor.ops.selection import clamp, masked_fill, maximum, minimum, relu, tril, triu, where
from edutensor.ops.sorting import argsort, sort, topk
from edutensor.ops.statistics import norm, std, var
from edutensor.ops.unary import (
    abs,
    ceil,
    cos,
    erf,
    exp,
    floor,
    log,
    log1p,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    tanh,
)
from edutensor.plugin import OutOfMemoryError
from edutensor.recording.core import Recording, load_recording, record
from edutensor.registry import (
    Device,
    best_device,
    devices,
    get_default_device,
    register_device,
    set_default_device,
)
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    normal,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    tensor,
    zeros,
    zeros_like,
)
from edutensor.tensors.options import Layout as layout
from edutensor.tensors.options import TensorOptions
from edutensor.tensors.size import Size
from edutensor.viz.notebook import register as _register_views

__version__ = "0.1.0"

_register_views()

device = Device
int, long, half, float, double = int32, int64, float16, float32, float64
strided, sparse_coo, sparse_csr = layout.strided, layout.sparse_coo, layout.sparse_csr

__all__ = [
    "Device",
    "Generator",
    "OutOfMemoryError",
    "Recording",
    "Size",
    "Tensor",
    "TensorOptions",
    "abs",
    "add",
    "all",
    "allclose",
    "amax",
    "amin",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_tensor",
    "autograd",
    "best_device",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "bmm",
    "bool",
    "cat",
    "ceil",
    "chunk",
    "clamp",
    "clone",
    "cos",
    "course",
    "cumsum",
    "datasets",
    "detach",
    "device",
    "devices",
    "div",
    "dot",
    "double",
    "dtype",
    "e",
    "empty",
    "empty_cache",
    "empty_like",
    "enable_grad",
    "eq",
    "equal",
    "erf",
    "exp",
    "eye",
    "flatten",
    "flip",
    "float",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "from_blob",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "gather",
    "ge",
    "get_default_device",
    "gt",
    "half",
    "inf",
    "int",
    "int32",
    "int64",
    "is_grad_enabled",
    "is_tensor",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "layout",
    "le",
    "linspace",
    "load",
    "load_recording",
    "log",
    "log1p",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logsumexp",
    "long",
    "lt",
    "manual_seed",
    "masked_fill",
    "matmul",
    "max",
    "maximum",
    "mean",
    "memory_stats",
    "min",
    "minimum",
    "mm",
    "mul",
    "multinomial",
    "nan",
    "ne",
    "neg",
    "nn",
    "no_grad",
    "nonzero",
    "norm",
    "normal",
    "ones",
    "ones_like",
    "optim",
    "outer",
    "permute",
    "pi",
    "pow",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "record",
    "register_device",
    "relu",
    "remainder",
    "reset_peak_memory_stats",
    "reshape",
    "round",
    "rsqrt",
    "save",
    "set_capacity",
    "set_default_device",
    "set_grad_enabled",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "sort",
    "sparse_coo",
    "sparse_coo_tensor",
    "sparse_csr",
    "sparse_csr_tensor",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "strided",
    "sub",
    "sum",
    "synchronize",
    "t",
    "tanh",
    "tensor",
    "testing",
    "topk",
    "transpose",
    "tril",
    "triu",
    "uint8",
    "unbind",
    "unsqueeze",
    "utils",
    "var",
    "viz",
    "where",
    "zeros",
    "zeros_like",
]

__all__ += sorted(_on_demand.TOP_LEVEL.keys() - set(__all__))

if _typing.TYPE_CHECKING:
    from edutensor import course, datasets, nn, optim, testing, utils, viz
    from edutensor.capturing.captured import capture as capture
    from edutensor.capturing.errors import CaptureError as CaptureError
    from edutensor.interop.checkpoints import load, save
    from edutensor.sparse.construction import sparse_coo_tensor, sparse_csr_tensor


def __getattr__(name: str) -> _typing.Any:
    if name in _on_demand.TOP_LEVEL:
        return _on_demand.load(*_on_demand.TOP_LEVEL[name])
    if name in _absent.PACKAGES:
        return _absent.Part(name)
    raise _absent.missing("edutensor", name, __dir__())


def __dir__() -> list[str]:
    return [*globals(), *_on_demand.TOP_LEVEL]
