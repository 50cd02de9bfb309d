"""Compiling OpenCL C for AMD's and NVIDIA's GPUs with Debian's clang, which needs neither."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CLANG, LIBCLC = "clang-19", Path("/usr/lib/clc")
TARGETS = {
    "amd": ("amdgcn--amdhsa.bc", "-target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib"),
    # For NVIDIA libclc has no 64-bit swap, so the compiler's own stands in.
    "nvidia": (
        "nvptx64--nvidiacl.bc",
        "-target nvptx64--nvidiacl -march=sm_86 -Datom_xchg=__sync_swap",
    ),
}


def output_of(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@functools.cache
def assembly(text, target):
    library, options = TARGETS[target]
    if not (shutil.which(CLANG) and (LIBCLC / library).exists()) and not os.environ.get("CI"):
        pytest.skip("clang-19 and libclc-19 are not installed")
    link = "-Xclang", "-mlink-builtin-bitcode", "-Xclang", LIBCLC / library
    command = f"{CLANG} -x cl -cl-std=CL1.2 -O3 -w -S -fverbose-asm {options} - -o -".split()
    return output_of([*command, *link], text)


def kernels_in(text, target):
    """The assembly of each kernel, by its name."""
    start = r"^\t\.type\t(\w+),@function" if target == "amd" else r"^(?:\.visible )?\.entry (\w+)"
    _, *found = re.split(start, assembly(text, target), flags=re.MULTILINE)
    return dict(zip(found[::2], found[1::2], strict=True))


def spills(text, target):
    """For each kernel, the bytes of a work-item's variables that are in memory, not in registers.

    PTX shows only arrays that cannot be in registers. NVIDIA's ptxas, if present, shows the rest.
    """
    pattern = r"; ScratchSize: (\d+)" if target == "amd" else r"__local_depot\d+\[(\d+)\]"
    kernels = kernels_in(text, target)
    sizes = {name: sum(map(int, re.findall(pattern, code))) for name, code in kernels.items()}
    if target == "amd":  # where LLVM may reserve memory, and then find room in registers after all
        return {
            name: sizes[name] if re.search("(buffer|scratch)_store", code) else 0
            for name, code in kernels.items()
        }
    if shutil.which("ptxas"):
        log = output_of(
            ["ptxas", "-v", "-arch=sm_86", "-", "-o", os.devnull], assembly(text, target)
        )
        frames = dict(re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", log))
        sizes = {name: max(size, int(frames[name])) for name, size in sizes.items()}
    return sizes
