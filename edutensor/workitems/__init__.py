"""Runs OpenCL C without a driver, one work-item at a time, and checks every read and write.

A stray index, a race or an endless loop is then a message with a line, and never a dead process.
"""

from edutensor.workitems.errors import KernelError, KernelFault
from edutensor.workitems.running import KernelRun, run

__all__ = ["KernelError", "KernelFault", "KernelRun", "run"]
