"""`python -m edutensor.cli` is the `edutensor` command, for when that is not on the PATH."""

import sys

from edutensor.cli import main

if __name__ == "__main__":
    sys.exit(main())
