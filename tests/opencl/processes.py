"""Fresh processes, for whatever depends on how a driver starts or might take the process down."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.opencl.views import backend

ADDS = """
    import edutensor as et
    x = et.tensor([1.0, 2.0], device="opencl")
    print((x + x).tolist())
"""


def start(script, *, under=(), **environment):
    strict = "-Werror::UserWarning", "-Wignore:Skipping opencl:UserWarning"
    return subprocess.Popen(
        [*under, sys.executable, *strict, "-c", textwrap.dedent(script)],
        env={**os.environ, "EDUTENSOR_DEVICE": "cpu", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, timeout=120):
    """The output of a process, which must succeed and write nothing to stderr."""
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), output + errors
    return output.strip()


def output_of(script, **options):
    return finish(start(script, **options))


def need_pocl():
    if "Portable Computing Language" not in backend().description.name:
        pytest.skip("this steers PoCL, and the first device has another driver")
