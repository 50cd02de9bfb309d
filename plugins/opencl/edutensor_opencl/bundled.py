"""A correction to the driver that pip brings, PoCL 3.0, without which it fails on new processors.

That driver picks its built-in functions by the processor's features, but generates the code that
calls them for the processor's name, as its compiler from 2022 guesses it. Where the two disagree,
vectors are passed in the wrong registers: on AMD's Zen 4 the process aborts, on Zen 5 nothing
builds, and on Intel's Raptor Lake `exp(1)` is 2.138. No newer wheel exists, and this one has no
setting for the name. So we write the name into the driver's own record of the device. That is safe
only for the one build whose layout we know, which `pyproject.toml` pins and `is_bundled` checks.
"""

import ctypes
import functools
import os
import sys

import pyopencl as cl
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

# From the CPUID instruction, as the driver has them. /proc/cpuinfo may tell another story.
CPU_FEATURES: list[str] = [name for name, is_there in __cpu_features__.items() if is_there]

_LIBRARY = b"libpocl-21062cec.so"  # the digits are a hash of its contents
_TARGET_OFFSET = 640  # of the field `char *llvm_cpu` in its `struct _cl_device_id`

# The processor that each set of built-in functions was compiled for, and the features that make
# the driver choose that set. The compiler knows the processors that have none of these.
_TARGETS = {
    "skylake-avx512": ("AVX512F",),
    "haswell": ("AVX2", "FMA3", "F16C"),
}


def is_bundled(device: cl.Device) -> bool:
    """Whether this device comes from the very library that the pinned wheel holds."""
    if sys.platform != "linux" or device.platform.name != "Portable Computing Language":
        return False
    # Every OpenCL object starts with a pointer to its driver's table of functions.
    table = ctypes.c_void_p.from_address(device.int_ptr)
    place = (ctypes.c_char_p * 4)()  # a `Dl_info`, whose first field is the library's path
    return bool(_libc().dladdr(table, place)) and os.path.basename(place[0] or b"") == _LIBRARY


def target(device: cl.Device) -> str | None:
    """The processor that the bundled driver generates code for. None for any other driver."""
    return (_target_field(device).value or b"").decode() if is_bundled(device) else None


def correct_target(device: cl.Device) -> None:
    """Make the bundled driver generate code that suits its functions. Call it before any build."""
    guess = target(device)
    if not guess or not device.version.endswith(f"-{guess}"):  # or it is corrected already
        return
    for name, features in _TARGETS.items():
        if set(features) <= set(CPU_FEATURES):
            _target_field(device).value = _libc().strdup(name.encode())  # the driver may free it
            return


def _target_field(device: cl.Device) -> ctypes.c_char_p:
    return ctypes.c_char_p.from_address(device.int_ptr + _TARGET_OFFSET)


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.strdup.restype = ctypes.c_void_p
    return libc
