"""Finding OpenCL devices, and what a driver needs from the machine before it can be trusted.

Drivers tend to abort or hang where a library would raise, so the known causes are checked first.
"""

import contextlib
import importlib
import os
import platform
import shlex
import shutil
import sys
from typing import Literal

import pyopencl as cl

from edutensor.plugin import DTYPES, Description, DeviceError, UnavailableError
from edutensor_opencl.bundled import correct_target, is_bundled
from edutensor_opencl.cache import pointing_at_cache

_DLPACK_OPENCL = 4
_USUAL_UNITS = 64  # of a graphics card in the middle of the range

_first_process: int | None = None  # the process in which the drivers were started

# PoCL 7 reads memory again after a barrier where it should have kept the value, and by then another
# work-item may have overwritten it. This turns that off. It is read when a kernel first runs.
REREADING = os.environ.setdefault("POCL_PREGION_VALUE_REMAT", "0")


def find_devices() -> list[cl.Device]:
    """Every usable device, the most promising first."""
    global _first_process
    check_not_forked()
    _first_process = os.getpid()
    devices: list[cl.Device] = []
    with pointing_at_cache():
        importlib.import_module("pyopencl.invoker")  # which opens its cache as it is imported
        with contextlib.suppress(cl.Error):  # having no driver is an error to OpenCL
            for driver in cl.get_platforms():
                with contextlib.suppress(cl.Error):  # and so is a driver without its hardware
                    devices += [d for d in driver.get_devices() if d.compiler_available]
    if not devices:
        raise UnavailableError("No OpenCL driver with a device was found.", _how_to_get_a_driver())
    usable = [device for device in devices if not _lacks_linker(device)]
    if not usable:
        raise UnavailableError(
            "The driver PoCL links each kernel with the program ld, which is not on the PATH.",
            "Install binutils (on Debian or Ubuntu: sudo apt install binutils).",
        )
    for device in usable:
        correct_target(device)
    return sorted(usable, key=_rank)


def describe(device: cl.Device) -> Description:
    dtypes = tuple(name for name in DTYPES if name != "float64" or has_float64(device))
    name = f"{device.name.strip()} ({device.platform.name.strip()})"
    card = f"{device.vendor} {device.name}"
    return Description(name, _kind(device), dtypes, device.global_mem_size, _DLPACK_OPENCL, card)


def has_float64(device: cl.Device) -> bool:
    return "cl_khr_fp64" in device.extensions.split()


def is_processor(device: cl.Device) -> bool:
    return _kind(device) == "cpu"


def compute_units(device: cl.Device) -> int:
    """How many work-groups it takes to give every part of the device one."""
    # Some drivers, such as Microsoft's OpenCLOn12, report one unit for a whole GPU.
    unknown = _kind(device) == "gpu" and device.max_compute_units == 1
    return _USUAL_UNITS if unknown else device.max_compute_units


def check_not_forked() -> None:
    """A fork copies a driver's memory but not its threads, so the child would wait for ever."""
    if forked():
        raise DeviceError(
            "OpenCL cannot be used in this process, because it was forked from one that had "
            "already started the driver. Start processes with "
            'multiprocessing.get_context("spawn"), or use the cpu device in them.'
        )


def forked() -> bool:
    return _first_process is not None and _first_process != os.getpid()


def _kind(device: cl.Device) -> Literal["cpu", "gpu", "simulated"]:
    if device.platform.name == "Oclgrind":  # which claims to be every type of device
        return "simulated"
    # An accelerator that is no GPU is, on most machines, an FPGA emulator on the processor.
    return "gpu" if device.type & cl.device_type.GPU else "cpu"


def _rank(device: cl.Device) -> tuple[int, bool, bool, bool]:
    """GPUs; the processor by a system's driver, then by pip's; other accelerators; simulators."""
    kind = ["gpu", "cpu", "simulated"].index(_kind(device))
    return kind, _is_integrated(device), not device.type & cl.device_type.CPU, is_bundled(device)


def _is_integrated(device: cl.Device) -> bool:
    """Whether this is a GPU without memory of its own, and so likely slower than a discrete one."""
    with contextlib.suppress(cl.Error):  # OpenCL 2 deprecated the question
        return _kind(device) == "gpu" and bool(device.host_unified_memory)
    return False


def _lacks_linker(device: cl.Device) -> bool:
    """Whether this is the PoCL that pip installs, without the linker that it would abort for.

    Other builds of PoCL come from package managers, which install the linker that they need.
    """
    return is_bundled(device) and shutil.which("ld") is None


def _how_to_get_a_driver() -> str:
    if sys.platform == "darwin":
        return "macOS normally has one. If yours has none: conda install -c conda-forge pocl"
    if sys.platform == "win32":
        return "Install the driver of your GPU's maker, or Intel's CPU runtime for OpenCL."
    python = shlex.quote(sys.executable)  # a terminal's `pip` may belong to another Python
    on_cpu = f"{python} -m pip install --force-reinstall pocl-binary-distribution==3.0"
    if platform.machine() != "x86_64":
        on_cpu = "sudo apt install pocl-opencl-icd"
    return (
        f"For one that runs on the processor: {on_cpu}. For a GPU, install its maker's driver. "
        "In an NVIDIA container, write the line libnvidia-opencl.so.1 into a file nvidia.icd, "
        "and set OCL_ICD_VENDORS to its folder."
    )
