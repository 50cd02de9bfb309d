"""The host as a device: memory is numpy arrays, and kernels are numpy calls."""

import os

from edutensor.plugin import Backend, Description, Plugin
from edutensor_cpu.allocator import CpuAllocator, keep_freed_memory
from edutensor_cpu.fast import FastCpuKernels
from edutensor_cpu.kernels import CpuKernels

__all__ = ["CpuAllocator", "CpuKernels", "make_backend", "plugin"]


def make_backend() -> Backend:
    """A new device that computes with numpy, in the host's memory."""
    keep_freed_memory()
    memory = None
    if hasattr(os, "sysconf"):  # not on Windows
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    description = Description("Host processor (numpy)", "cpu", capacity=memory, dlpack_code=1)
    return Backend(description, CpuAllocator(), FastCpuKernels())


plugin = Plugin(contract=1, backends=lambda: [make_backend()])
