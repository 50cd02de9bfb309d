"""The names of `edutensor` that are not ops. With those of `ops/table.py`, they are all it has."""

import functools
import importlib
import inspect
import math
import sys
from typing import Any

from edutensor import absent, ops, plugin, registry
from edutensor.autograd import modes
from edutensor.compat import hints
from edutensor.core import dtypes
from edutensor.ops import (
    limits,
    memory,
    memory_formats,
    options,
    printing,
    sampling,
    size,
    table,
    tensor_types,
)
from edutensor.ops.interop import copying, storages
from edutensor.recording import core as recording
from edutensor.viz import notebook

MODULES = (
    "accelerator amp autograd backends compat course cuda datasets distributions linalg nn optim "
    "profiler random serialization testing utils viz workitems"
)


class Names:
    Tensor = ops.Tensor
    is_tensor = ops.is_tensor
    Size = size.Size
    UntypedStorage = storages.UntypedStorage
    TensorOptions = options.TensorOptions
    layout = options.Layout
    strided = layout.strided
    sparse_coo = layout.sparse_coo
    sparse_csr = layout.sparse_csr
    memory_format = memory_formats.MemoryFormat
    contiguous_format = memory_format.contiguous_format
    preserve_format = memory_format.preserve_format
    channels_last = memory_format.channels_last
    channels_last_3d = memory_format.channels_last_3d
    set_printoptions = printing.set_printoptions
    e = math.e
    inf = math.inf
    nan = math.nan
    pi = math.pi

    # Dtypes
    dtype = dtypes.DType
    bool = dtypes.bool_
    uint8 = dtypes.uint8
    int8 = dtypes.int8
    int16 = short = dtypes.int16
    int32 = int = dtypes.int32
    int64 = long = dtypes.int64
    float16 = half = dtypes.float16
    bfloat16 = dtypes.bfloat16
    float32 = float = dtypes.float32
    float64 = double = dtypes.float64
    get_default_dtype = limits.get_default_dtype
    set_default_dtype = limits.set_default_dtype
    finfo = limits.finfo
    iinfo = limits.iinfo
    BoolTensor = tensor_types.on_host["BoolTensor"]
    ByteTensor = tensor_types.on_host["ByteTensor"]
    CharTensor = tensor_types.on_host["CharTensor"]
    ShortTensor = tensor_types.on_host["ShortTensor"]
    IntTensor = tensor_types.on_host["IntTensor"]
    LongTensor = tensor_types.on_host["LongTensor"]
    HalfTensor = tensor_types.on_host["HalfTensor"]
    BFloat16Tensor = tensor_types.on_host["BFloat16Tensor"]
    FloatTensor = tensor_types.on_host["FloatTensor"]
    DoubleTensor = tensor_types.on_host["DoubleTensor"]

    # Devices and their memory
    Device = device = registry.Device
    devices = registry.devices
    best_device = registry.best_device
    get_default_device = registry.get_default_device
    set_default_device = registry.set_default_device
    register_device = registry.register_device
    memory_stats = memory.memory_stats
    reset_peak_memory_stats = memory.reset_peak_memory_stats
    empty_cache = memory.empty_cache
    set_capacity = memory.set_capacity
    synchronize = memory.synchronize
    OutOfMemoryError = plugin.OutOfMemoryError

    # Gradients and random numbers
    no_grad = modes.no_grad
    enable_grad = modes.enable_grad
    set_grad_enabled = modes.set_grad_enabled
    inference_mode = modes.inference_mode
    is_grad_enabled = modes.is_grad_enabled
    Generator = sampling.Generator
    manual_seed = sampling.manual_seed
    seed = sampling.seed
    initial_seed = sampling.initial_seed
    get_rng_state = sampling.get_rng_state
    set_rng_state = sampling.set_rng_state

    # Recordings and files
    record = recording.record
    Recording = recording.Recording
    load_recording = recording.load_recording
    _unpickle_tensor = copying._unpickle_tensor
    _unpickle_dtype = copying._unpickle_dtype

    # What only PyTorch programs ask for
    version = hints.version
    set_num_threads = hints.set_num_threads
    get_num_threads = hints.get_num_threads
    set_float32_matmul_precision = hints.set_float32_matmul_precision
    get_float32_matmul_precision = hints.get_float32_matmul_precision
    use_deterministic_algorithms = hints.use_deterministic_algorithms
    are_deterministic_algorithms_enabled = hints.are_deterministic_algorithms_enabled


@functools.cache
def _later() -> type:
    """These are built on the names above, and need not be loaded to make a tensor."""
    from edutensor.capturing import captured
    from edutensor.capturing import errors as capture_errors
    from edutensor.compat import amp as mixed_precision
    from edutensor.compat import compiling
    from edutensor.ops.interop import checkpoints

    class LaterNames:
        save = checkpoints.save
        load = checkpoints.load
        compile = compiling.compile
        capture = captured.capture
        CaptureError = capture_errors.CaptureError
        CaptureWarning = capture_errors.CaptureWarning
        autocast = mixed_precision.autocast
        is_autocast_enabled = mixed_precision.is_autocast_enabled
        get_autocast_dtype = mixed_precision.get_autocast_dtype
        GradScaler = mixed_precision.GradScaler

    return LaterNames


def _export(*tables: type) -> None:
    for name, value in (entry for each in tables for entry in vars(each).items()):
        if not name.startswith("__"):
            _exported[name] = vars(sys.modules["edutensor"])[name] = value
            if inspect.isfunction(value) and value.__name__ == name:
                value.__module__ = "edutensor"  # so that a pickle names it by its public path


def look_up(name: str) -> Any:
    """What `edutensor.name` is."""
    if name in ("accelerator", "amp", "random"):
        return importlib.import_module(f"edutensor.compat.{name}")
    if name in absent.PACKAGES:
        return absent.Part(name)
    if name not in _exported:
        _export(_later())
    if name in _exported:
        return _exported[name]
    if absent.is_supplied(name):
        return absent.part(name)
    names = sorted([name for name in _exported if name[0] != "_"] + MODULES.split())
    if name == "__all__":
        return names
    raise absent.missing("edutensor", name, names)


_exported: dict[str, Any] = {}
_export(table.FunctionsAndMethods, table.Functions, Names)
notebook.register()
