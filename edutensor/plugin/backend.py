"""What a plugin hands to the core: for each device a description, an allocator and kernels.

A package names its `Plugin` in the entry-point group `edutensor.devices`. The entry's name becomes
the prefix of its devices, so the second backend of the entry `opencl` is `opencl:1`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from edutensor.plugin.dtypes import DTYPES, EXTRA_DTYPES, is_available
from edutensor.plugin.kernels import Kernels, offers
from edutensor.plugin.memory import Allocator

if TYPE_CHECKING:
    from pathlib import Path

CONTRACT = 1
"""The newest contract version. The core accepts a plugin written for this or an earlier one."""


@dataclass(frozen=True)
class Description:
    """What a device is. It must hold bool, int64 and float32; the other dtypes are optional."""

    name: str
    kind: Literal["cpu", "gpu", "simulated", "meta"]
    """A "meta" device keeps no values: its `download` raises `NoValuesError`."""
    dtypes: tuple[str, ...] = DTYPES
    capacity: int | None = None
    """Bytes of memory, or None when that is not known."""
    dlpack_code: int = 12
    """The DLPack device type: 1 is the host, 4 is OpenCL, and 12 is any extension."""
    card: str = ""
    """A GPU's maker and model, in the driver's words, so that two plugins do not count it twice."""
    is_fallback: bool = False
    """Whether it is a slow stand-in, such as a GPU in software. `best_device` passes over it."""


class Queue:
    """The order of work on a device. This default suits a device that finishes each call."""

    def synchronize(self) -> None:
        """Return when all the work given to the device so far is done."""

    def before_download(self) -> None:
        """The wait before each download. A device whose `download` waits by itself may skip it."""
        self.synchronize()


@dataclass(frozen=True)
class SelfTest:
    """Optional: asks for a test in a child process first, for a driver that may not be sound."""

    key: str
    """All that the verdict depends on, such as the driver's version. A new key is tested anew."""
    folder: "Path"
    """Where the verdict is kept for later processes."""
    fix: str
    """What users are told to do if the test fails."""


@dataclass(frozen=True)
class Backend:
    """One device. `dataclasses.replace` derives another from it, with one part exchanged."""

    description: Description
    allocator: Allocator
    kernels: Kernels
    queue: Queue = field(default_factory=Queue)
    self_test: SelfTest | None = None
    """With this, the device is handed out only after a few kernels have agreed with numpy."""

    def __post_init__(self) -> None:
        """Add the kernels' `extra_dtypes` to the description, and take any others out of it."""
        held = [name for name in self.description.dtypes if name not in EXTRA_DTYPES]
        takers = (*Kernels.__abstractmethods__, "bind")  # the other fast kernels get only float32
        if all(offers(self.kernels, "extra_dtypes", name) for name in takers):
            extras = filter(is_available, self.kernels.extra_dtypes)
            held += [name for name in extras if EXTRA_DTYPES[name] in held]
        object.__setattr__(self, "description", replace(self.description, dtypes=tuple(held)))


@dataclass(frozen=True)
class Plugin:
    """The object that an entry point names."""

    contract: int
    """The version that the plugin was written for. Write the number itself, not `CONTRACT`."""
    backends: Callable[[], Sequence[Backend]]
    """Lists the devices. Called once, on first use; raises `UnavailableError` to explain none."""
    self_test: Callable[[], SelfTest] | None = None
    """With this, `backends` is called only after a child process has survived calling it."""
