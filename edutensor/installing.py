"""The command that a message gives for installing a package.

A terminal's `pip` and `python` may belong to another Python than the one that runs edutensor, so
the command names this one by its path.
"""

import os
import shlex
import subprocess
import sys


def pip_install(*arguments: str) -> str:
    """`python -m pip install` with these arguments, quoted for the system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([sys.executable, "-m", "pip", "install", *arguments])
