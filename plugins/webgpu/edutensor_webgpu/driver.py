"""The little that this plugin needs of WebGPU. `desktop.py` and `tab.js` each provide it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from edutensor.plugin import Bytes, DeviceError

# WebGPU's usage flags, for the three kinds of buffer.
FOR_KERNELS = 0x80 | 0x4 | 0x8  # STORAGE, COPY_SRC and COPY_DST
FOR_UPLOAD = 0x2 | 0x4  # MAP_WRITE and COPY_SRC
FOR_DOWNLOAD = 0x1 | 0x8  # MAP_READ and COPY_DST

MOST_COMMANDS = 64
"""In one batch."""


class ShaderError(DeviceError):
    """The adapter's compiler rejected a shader."""


class DeviceLostError(DeviceError):
    """The device has stopped working, and the values of its tensors are gone."""


class Dispatch(NamedTuple):
    pipeline: Any
    group: Any
    arguments_offset: int
    columns: int
    rows: int


class Copy(NamedTuple):
    source: Any
    source_offset: int
    target: Any
    target_offset: int
    nbytes: int


class Driver(Protocol):
    """An open device. Its methods raise the errors of the platform, which the queue translates."""

    tick: float
    """The seconds in one unit of a timestamp. It is 0 if the adapter has no timestamps."""

    def buffer(self, nbytes: int, usage: int, data: Bytes | None = None) -> Any:
        """A new buffer, which holds `data` if that is given."""

    def destroy(self, buffer: Any) -> None:
        """Release a buffer's memory, once the work that has been submitted is done with it."""

    def pipeline(self, source: str, entry_point: str, writable: Sequence[bool]) -> Any:
        """Compile a shader whose bindings are the arguments, and then these storage buffers."""

    def bind_group(self, pipeline: Any, buffers: Sequence[Any]) -> Any:
        """Tie buffers to a pipeline's bindings."""

    def submit(self, commands: Sequence[Dispatch | Copy], arguments: bytes, stamps: Any) -> None:
        """Start a batch. Unless `stamps` is None, that buffer gets two timestamps a command."""

    def wait(self, buffers: Sequence[Any]) -> Sequence[Any]:
        """Wait once, for all that was submitted, and return the bytes of these download buffers."""


@dataclass(frozen=True)
class Adapter:
    """A GPU, or a program that stands in for one, as it is known before it is opened."""

    name: str
    backend: str
    """What WebGPU runs on: "Metal", "D3D12", "Vulkan" or "the browser"."""
    version: str
    is_software: bool
    largest_buffer: int
    most_buffers: int
    """How many one shader can bind."""
    open: Callable[[], Driver]
