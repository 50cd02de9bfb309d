"""What edutensor needs to know to test the drivers in a child process before it uses them.

For each test, that is everything on which its verdict depends, and what to do if it fails.
"""

import os
import platform
import sys
from pathlib import Path

import pyopencl as cl

from edutensor.plugin import SelfTest
from edutensor_opencl.bundled import CPU_FEATURES, is_bundled, target
from edutensor_opencl.cache import cache_folder

_SETTINGS = ("OCL", "POCL_", "PYOPENCL_", "RUSTICL_")  # how the drivers' variables start
_THEN = "Then run `edutensor doctor`, and start Python or JupyterLab anew from the same terminal."

_REPLACE_BUNDLED = (
    "This is the driver that pip brought, and pip has no newer one. Install your distribution's "
    "(`sudo apt install pocl-opencl-icd`), or conda-forge's (`conda create -p ~/pocl -c "
    "conda-forge pocl-cpu`, then `export OCL_ICD_VENDORS=~/pocl/etc/OpenCL/vendors`)."
)


def listing_test() -> SelfTest:
    """Listing the devices loads every driver, and one may already abort or hang at that."""
    folders = (
        os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors",
        Path(sys.prefix, "etc", "OpenCL", "vendors"),  # conda's
        Path(cl.__file__).parent / ".libs",  # pip's
    )
    files = [file for folder in folders for file in sorted(Path(folder).glob("*.icd"))]
    drivers = [(str(file), file.lstat().st_mtime) for file in files]
    fix = "Update or remove the OpenCL driver that was installed last."
    if sys.platform == "linux":
        fix = (
            f"One of the drivers named in {folders[0]} is at fault. Copy the .icd files of the "
            "others, if any, into a new folder, and set OCL_ICD_VENDORS to that."
        )
    return _test(drivers, fix)


def device_test(device: cl.Device, form: str) -> SelfTest:
    """The test of one device, on the form of the kernels that it will use."""
    driver = device.platform.name, device.platform.version, device.driver_version
    if is_bundled(device):
        fix = _REPLACE_BUNDLED
    elif sys.platform == "darwin":
        fix = "Update macOS, which brings the driver with it."
    else:
        fix = f"Update the driver {device.platform.name.strip()} from where you got it."
    return _test([*driver, device.name, device.version, target(device), form], fix)


def _test(subject: object, fix: str) -> SelfTest:
    machine = platform.machine(), platform.release(), CPU_FEATURES
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    key = repr((subject, machine, cl.VERSION_TEXT, settings))
    return SelfTest(key, cache_folder() / "verdicts", f"{fix} {_THEN}")
