"""Plugins, good and bad, as wheels that pip really installs into a folder."""

import os
import subprocess
import sys
import textwrap
import zipfile

PRELUDE = """
import dataclasses, os, sys, time
from edutensor.plugin import *
from edutensor_cpu import CpuKernels, make_backend

def with_elementwise(function):
    kernels = type("Kernels", (CpuKernels,), {"elementwise": function})()
    return dataclasses.replace(make_backend(), kernels=kernels)

def fail(error):
    raise error

def die(*arguments):
    print("driver: giving up", flush=True)
    os.kill(os.getpid(), 9)  # as sudden as an abort, and it leaves no core file
"""

WORKING = "plugin = Plugin(1, lambda: [make_backend()])"


def install(folder, plugins):
    """Install `{(distribution, entry point name): source}`. Returns the folder for `sys.path`."""
    wheels = []
    for (distribution, name), source in plugins.items():
        module = distribution.replace("-", "_")
        info = f"{module}-2.5.dist-info"
        files = {
            f"{module}.py": PRELUDE + textwrap.dedent(source),
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 2.5\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[edutensor.devices]\n{name} = {module}:plugin\n",
            f"{info}/RECORD": "",
        }
        wheels.append(folder / f"{module}-2.5-py3-none-any.whl")
        with zipfile.ZipFile(wheels[-1], "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
    options = ["--quiet", "--no-index", "--no-compile", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", folder / "site"]
    subprocess.run([*pip, *wheels], check=True, capture_output=True)
    return folder / "site"


def python(site, *arguments):
    """Run a new Python that sees the plugins in `site`."""
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
