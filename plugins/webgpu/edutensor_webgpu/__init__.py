"""WebGPU devices for edutensor: the GPU of a laptop, or of a browser's tab.

A call goes down through three layers. `kernels` finds a plan, which is a list of launches of the
shaders in `wgsl/`. `commands` gathers launches and copies into batches. A driver, `desktop` or
`tab`, hands those to WebGPU.
"""

from edutensor.plugin import DTYPES, Backend, CachingAllocator, Description, Plugin
from edutensor_webgpu.allocator import WebGPUAllocator
from edutensor_webgpu.commands import WebGPUQueue
from edutensor_webgpu.driver import Adapter, DeviceLostError, ShaderError
from edutensor_webgpu.finding import device_test, find_adapters, listing_test
from edutensor_webgpu.kernels import WebGPUKernels, use_kernels

__all__ = [
    "DeviceLostError",
    "ShaderError",
    "WebGPUKernels",
    "make_backends",
    "plugin",
    "use_kernels",
]


def make_backend(adapter: Adapter) -> Backend:
    description = Description(
        name=f"{adapter.name} (WebGPU on {adapter.backend})",
        kind="cpu" if adapter.is_software else "gpu",
        dtypes=tuple(name for name in DTYPES if name != "float64"),
        card=adapter.name,
        is_fallback=adapter.is_software,
    )
    queue = WebGPUQueue(adapter)
    allocator = CachingAllocator(WebGPUAllocator(queue))
    kernels = WebGPUKernels(queue, allocator)
    return Backend(description, allocator, kernels, queue, device_test(adapter))


def make_backends() -> list[Backend]:
    """A new backend for each adapter, GPUs first. Each opens its device on first use."""
    return [make_backend(adapter) for adapter in find_adapters()]


plugin = Plugin(contract=1, backends=make_backends, self_test=listing_test)
