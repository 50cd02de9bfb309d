"""What torchvision, transformers and the packages around them ask of PyTorch's internals.

Each entry has its path below `torch`. It is implemented, or inert where doing nothing is what it
means here, or raises when it is used. A name that edutensor has itself is never looked up here.
"""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

from edutensor import absent
from edutensor.autograd.hooks import HookHandle
from edutensor.compat import cuda, hints, hub, pytree, raw_bytes, torch_version
from edutensor.core.dtypes import DType
from edutensor.distributions.beta import sample_dirichlet
from edutensor.nn import Module, states
from edutensor.ops import subclasses
from edutensor.ops.size import Size
from edutensor.registry import Device

T = TypeVar("T")


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error: type[Exception], cond: Any, message: Callable[[], str] | None) -> None:
    if not cond:
        raise error(message() if message else "Expected cond to be True, but got False.")


def _check(cond: Any, message: Callable[[], str] | None = None) -> None:
    _check_with(RuntimeError, cond, message)


def _cpu_capability() -> str:
    """torchvision chooses by this how to round a resized picture."""
    features = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return "AVX512" if features.get("AVX512_SKX") else "AVX2" if features.get("AVX2") else "DEFAULT"


def _device_module(device: Device | str | None = None) -> Any:
    kind = str(getattr(device, "type", device or ("cuda" if cuda.is_available() else "cpu")))
    return cuda if kind.partition(":")[0] == "cuda" else absent.Part(kind)


def _repeated(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: tuple(x) if isinstance(x, Iterable) else (x,) * count


IMPLEMENTED: dict[str, Any] = {
    "_C.DisableTorchFunctionSubclass": subclasses.as_plain_tensors,
    "_assert": _assert,
    "_check": _check,
    "_check_with": _check_with,
    "_sample_dirichlet": sample_dirichlet,
    "asarray": raw_bytes.asarray,
    "backends.cpu.get_cpu_capability": _cpu_capability,
    "cuda.random.get_rng_state": cuda.get_rng_state,
    "cuda.random.set_rng_state": cuda.set_rng_state,
    "get_device_module": _device_module,
    "hub._get_torch_home": hub.torch_home,
    "hub.download_url_to_file": hub.download_url_to_file,
    "hub.get_dir": hub.get_dir,
    "hub.load_state_dict_from_url": hub.load_state_dict_from_url,
    "hub.set_dir": hub.set_dir,
    "jit.annotations.BroadcastingList2": Sequence,
    "nn.modules.module._EXTRA_STATE_KEY_SUFFIX": states.EXTRA_STATE,
    "nn.modules.module._IncompatibleKeys": states.IncompatibleKeys,
    "nn.modules.utils._pair": _repeated(2),
    "nn.modules.utils._single": _repeated(1),
    "nn.modules.utils._triple": _repeated(3),
    "torch_version.TorchVersion": torch_version.TorchVersion,
    "types._device": Device,
    "types._dtype": DType,
    "types._size": Size,
    "utils._pytree.TreeSpec": pytree.TreeSpec,
    "utils._pytree.register_pytree_node": pytree.register_pytree_node,
    "utils._pytree.tree_flatten": pytree.tree_flatten,
    "utils._pytree.tree_map": pytree.tree_map,
    "utils._pytree.tree_unflatten": pytree.tree_unflatten,
    "utils.hooks.RemovableHandle": HookHandle,
    "utils.model_zoo.load_url": hub.load_state_dict_from_url,
    "utils.model_zoo.tqdm": tqdm,
    "version": hints.version,  # so that it can be imported as a module
}


def _no(*args: Any, **kwargs: Any) -> bool:
    return False


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _unchanged(function: T) -> T:
    return function


def _marks(function: Any = None, **settings: Any) -> Any:
    """A decorator that leaves its function as it is, and may be given settings first."""
    return _unchanged if function is None else function


def _registers(op: str, *function: Any, **settings: Any) -> Any:
    """The same, for one that is given the name of a compiled op first."""
    return _marks(*function)


class _Library:
    """Takes further kernels for a package's compiled ops."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind != "IMPL" or ns in ("aten", "_"):  # these would define an op, or change one
            absent.Part("library.Library")()

    impl = _nothing


INERT: dict[str, Any] = {
    # Nothing is ever scripted, traced, compiled or exported.
    "_C._get_tracing_state": _nothing,
    "_dynamo.utils.is_compile_supported": _no,
    "compiler.is_compiling": _no,
    "compiler.is_dynamo_compiling": _no,
    "compiler.is_exporting": _no,
    "jit.is_scripting": _no,
    "jit.is_tracing": _no,
    "onnx.is_in_onnx_export": _no,
    # So the marks that only those tools read have no effect.
    "_dynamo.allow_in_graph": _unchanged,
    "_dynamo.assume_constant_result": _unchanged,
    "_dynamo.disable": _marks,
    "_dynamo.mark_static_address": _nothing,
    "compiler.allow_in_graph": _unchanged,
    "compiler.assume_constant_result": _unchanged,
    "compiler.disable": _marks,
    "fx.wrap": _unchanged,
    "jit._overload_method": _unchanged,
    "jit._script_if_tracing": _unchanged,
    "jit.export": _unchanged,
    "jit.ignore": _marks,
    "jit.script_if_tracing": _unchanged,
    "jit.unused": _unchanged,
    "onnx.register_custom_op_symbolic": _nothing,
    "onnx.symbolic_helper.parse_args": lambda *kinds: _unchanged,
    # A compiled library is never opened. Each of its ops raises when it is called, with its own
    # name, so what is registered for those ops is never needed.
    "ops.load_library": _nothing,
    "ops.torchvision._cuda_version": lambda: -1,
    "library.Library": _Library,
    "library.register_autograd": _registers,
    "library.register_fake": _registers,
    "_C.DispatchKey": enum.Enum("DispatchKey", "AutocastCPU AutocastCUDA AutocastXPU"),
    "_C.DispatchKeySet": lambda key: frozenset([key]),
    # There are no usage statistics.
    "_C._log_api_usage_once": _nothing,
}


def _refusing_base(path: str) -> type[Module]:
    def refuse(self: Module, *args: Any, **kwargs: Any) -> None:
        absent.Part(path)()

    return type(path.rpartition(".")[2], (Module,), {"__init__": refuse})


def _custom_op(name: str, fn: Any = None, /, **settings: Any) -> Any:
    """Libraries define ops as they are imported. Calling such an op raises."""
    op = absent.Part("library.custom_op")
    return op if fn else lambda fn: op


# Libraries derive classes from these, so they are classes. Making an object raises.
_BASES = "fx.GraphModule fx.Tracer nn.Conv3d utils.data.distributed.DistributedSampler"
# Libraries name these in tables, annotations and `isinstance`.
_NAMES = (
    "_custom_ops complex64 float8_e4m3fn float8_e5m2 uint16 uint32 uint64 "
    "nn.AvgPool3d nn.BatchNorm3d nn.ConvTranspose1d nn.ConvTranspose3d nn.MaxPool3d nn.quantized "
    "Event Stream cuda.CUDAGraph cuda.Stream cuda.StreamContext cuda.graph "
    "autograd.graph.save_on_cpu nn.init.dirac_ nn.init.sparse_ "
    "ops.aten ops.extra_decoders_ns ops.image"
)
RAISING: dict[str, Any] = {
    "library.custom_op": _custom_op,
    **{path: _refusing_base(path) for path in _BASES.split()},
    **{path: absent.Part(path) for path in _NAMES.split()},
}

TABLE = IMPLEMENTED | INERT | RAISING
