"""Lets `import edutensor.cuda` and `import edutensor.cuda.amp` work, as they do for PyTorch."""

import sys

from edutensor.compat import cuda

sys.modules.update({__name__: cuda, f"{__name__}.amp": cuda.amp})
